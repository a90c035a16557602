"""Builds CMake projects for the tests, and runs what they make."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

from neutronkit import _core

ROOT = Path(__file__).resolve().parents[2]
SDK = Path(_core.__file__).parent / "sdk"
EXECUTORCH = Path(importlib.util.find_spec("executorch").submodule_search_locations[0])


def tool(name):
    """From the tests' Python environment if it is there, as CMake and Ninja are."""
    return shutil.which(name, path=Path(sys.executable).parent) or name


def run(*command, cwd=None, timeout=1800):
    """The command's standard output; the test fails with all of its output if it does."""
    done = subprocess.run(
        [str(word) for word in command], cwd=cwd, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, f"{command[0]} gave {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout


def build(source, folder, *targets, **variables):
    """Configures `source` in `folder` with the cache `variables`, and builds it."""
    variables["CMAKE_MAKE_PROGRAM"] = tool("ninja")
    flags = [f"-D{name}={value}" for name, value in variables.items()]
    run(tool("cmake"), "-S", source, "-B", folder, "-G", "Ninja", *flags)
    run(tool("cmake"), "--build", folder, *(("--target", *targets) if targets else ()))
    return folder
