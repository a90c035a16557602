"""Loads ExecuTorch's shared libraries, which register their kernels and backends, without torch."""

import ctypes
import functools
import importlib.util
from pathlib import Path


@functools.cache
def load_library(name: str) -> None:
    """Load `name` from the executorch package, wherever that is installed."""
    spec = importlib.util.find_spec("executorch")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in Path(folder, "lib").glob(f"lib{name}.*"):
            ctypes.CDLL(str(path))
            return
    raise ImportError(f"neutronkit needs the executorch 1.6.0 wheel, but found no lib{name} in it")
