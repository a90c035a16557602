import json
import tempfile
from pathlib import Path

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Takes the stand-in's script, and returns a function that lists the calls it has had."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "nxp_stand_in")
    monkeypatch.setenv("STAND_IN", str(tmp_path / "script.json"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def arrange(**script):
        (tmp_path / "script.json").write_text(json.dumps(script))
        return lambda: list(map(json.loads, (tmp_path / "script.calls").read_text().splitlines()))

    return arrange
