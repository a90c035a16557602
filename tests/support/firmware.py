"""Driving `neutronkit firmware`, and building what it writes."""

import contextlib
import io
import json
import subprocess

from neutronkit._cli import invoke


def firmware(*arguments, status=0):
    """The command's JSON, once its exit status is the one expected."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        found = invoke(["firmware", *map(str, arguments), "--json"])
    assert found == status, printed.getvalue()
    return json.loads(printed.getvalue())


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=600, **options
    )


def build(source, folder, *definitions):
    for command in (
        ("cmake", "-S", source, "-B", folder, "-G", "Ninja", *(f"-D{d}" for d in definitions)),
        ("cmake", "--build", folder, "--parallel", "1"),
    ):
        done = run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "warning:" not in done.stdout, done.stdout
