"""The long runs under Clang's sanitizers: libFuzzer for ten minutes a target, and TSan."""

import pytest
from support.cmake import EXECUTORCH, ROOT, build, run

pytestmark = pytest.mark.slow


def build_with(sanitizers, folder, *targets):
    return build(
        ROOT,
        folder,
        *targets,
        CMAKE_C_COMPILER="clang-19",
        CMAKE_CXX_COMPILER="clang++-19",
        CMAKE_CXX_FLAGS_RELEASE="-O1 -g1",
        CMAKE_PREFIX_PATH=EXECUTORCH,
        NEUTRONKIT_BUILD_TESTS="ON",
        NEUTRONKIT_SANITIZE=sanitizers,
    )


@pytest.mark.parametrize("target", ["payload_fuzzer", "program_fuzzer"])
def test_ten_minutes_of_fuzzing_find_nothing(target, tmp_path):
    folder = build_with("address,undefined,fuzzer-no-link", ROOT / "build/fuzz", target)
    options = ("-max_total_time=600", "-max_len=512", "-len_control=0", "-timeout=120")
    run(folder / "tests/cpp/fuzz" / target, *options, cwd=tmp_path)


def test_threads_do_not_race():
    folder = build_with("thread", ROOT / "build/thread", "endurance_test")
    output = run(folder / "tests/cpp/runtime/endurance_test", "--gtest_filter=*Threads*")
    assert "[  PASSED  ] 1 test" in output
