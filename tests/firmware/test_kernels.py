"""The Cortex-M33 kernels equal the scalar ones, on the emulated core."""

import re

import pytest
from support import cmake
from support.firmware import attempt

from neutronkit._firmware.qemu import QEMU_COMMAND


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    cmake.build(
        cmake.ROOT / "tests/firmware/kernel_sweep",
        folder,
        CMAKE_TOOLCHAIN_FILE=cmake.ROOT / "cmake/cortex-m33.cmake",
        CMAKE_BUILD_TYPE="Release",
    )
    return attempt(*QEMU_COMMAND, folder / "kernel_sweep.elf").stdout


@pytest.mark.parametrize("family", ["conv", "depthwise", "pool", "binary", "copy", "matmul"])
def test_random_instructions_give_the_scalar_bytes_apart_and_overlapping(sweep, family):
    line = re.search(rf"^{family} .*", sweep, re.MULTILINE)
    assert line, sweep
    counts = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", line[0])}
    assert counts["failures"] == 0, sweep
    assert counts["unsaturated"] > counts["outputs"] / 2
    assert counts["overlapped"] > 100 or family in ("copy", "matmul")
