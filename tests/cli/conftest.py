import contextlib
import io
import json
import sys
from dataclasses import dataclass

import pytest
from support.tflite_builder import TfliteBuilder

from neutronkit._cli import invoke


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def cli():
    """Runs a command line in this process, and demands an exit status."""

    def run(*arguments, status=0):
        out, err = io.StringIO(), io.StringIO()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NEUTRONKIT_TRACEBACK", "")
            patch.setattr(sys, "path", list(sys.path))
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
                found = invoke([str(argument) for argument in arguments])
        result = Result(found, out.getvalue(), err.getvalue())
        assert result.status == status, result.err
        assert "error: unexpected" not in result.err
        return result

    return run


@pytest.fixture
def tflite(tmp_path, rng):
    """A classifier of 4x4 RGB images into 5 classes, with a skip connection."""
    builder = TfliteBuilder()
    first = builder.conv(rng, builder.input((1, 4, 4, 3), (1 / 255, -128)), 8)
    second = builder.conv(rng, first, 8, kernel=1)
    joined = builder.op("ADD", [first, second], quantization=(first.scale * 2, 0))
    scores = builder.conv(rng, joined, 5, kernel=4, stride=4)
    path = tmp_path / "model.tflite"
    path.write_bytes(builder.finish(builder.op("RESHAPE", [scores, [1, 5]], (1, 5))))
    return path
