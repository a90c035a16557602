"""Driving `neutronkit firmware`, and running what it builds."""

import contextlib
import io
import json
import subprocess

from neutronkit._cli import invoke


def neutronkit(*arguments, status=0):
    """A command's JSON, once its exit status is the one expected."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        found = invoke([*map(str, arguments), "--json"])
    assert found == status, printed.getvalue()
    return json.loads(printed.getvalue())


def firmware(*arguments, status=0):
    return neutronkit("firmware", *arguments, status=status)


def attempt(*command, **options):
    """Runs a program that may fail."""
    words = list(map(str, command))
    return subprocess.run(words, capture_output=True, text=True, timeout=600, **options)
