from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def kept():
    """The .pte of format 1, its inputs, and TFLite Micro's outputs for them."""
    folder = Path(__file__).parent / "kept"

    def read(name, shape):
        return np.fromfile(folder / f"format1.{name}.bin", np.int8).reshape(shape)

    return SimpleNamespace(
        path=folder / "format1.pte",
        input_paths=[folder / f"format1.input{index}.bin" for index in range(2)],
        inputs=[read("input0", (1, 3, 12, 12)), read("input1", (1, 8))],
        outputs=[read("output0", (1, 8, 12, 12)), read("output1", (1, 5))],
    )
