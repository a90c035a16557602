import json
import os
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from neutronkit import _core

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real models and labelled sets."""
    if not DATA.is_dir():
        reason = "real models and data are expected in ../shared/data, beside the checkout"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return DATA


@pytest.fixture(params=["scalar", "avx2", "avx512"])
def isa(request, monkeypatch):
    """Runs the test once on each kernel set: models loaded during it use that set."""
    if request.param not in _core.available_isas():
        pytest.skip(f"this CPU cannot run the {request.param} kernels")
    monkeypatch.setenv("NEUTRONKIT_ISA", request.param)
    return request.param


@pytest.fixture
def rng(request):
    """A generator seeded by the test's name, so that a failure repeats."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """NXP's SDK: takes the stand-in's script, and returns a function that lists its calls."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "recipes" / "nxp_stand_in")
    monkeypatch.setenv("STAND_IN", str(tmp_path / "script.json"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def arrange(**script):
        (tmp_path / "script.json").write_text(json.dumps(script))
        return lambda: list(map(json.loads, (tmp_path / "script.calls").read_text().splitlines()))

    return arrange
