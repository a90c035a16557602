"""How every benchmark times: contenders take turns in one process, and the best turn counts."""

import ctypes
import functools
import platform
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

Call = Callable[[], object]

_TURN_SECONDS = 0.001


def best_seconds(contenders: Mapping[str, Sequence[Call]], seconds: float) -> dict[str, float]:
    """The time of one call for each contender, after about `seconds` of turns in all.

    A contender may bring several instances: where one happens to lie in memory can cost it 30%.
    A turn is one call to warm the caches, and then calls for a millisecond.
    """
    players = [
        (name, call, max(1, round(_TURN_SECONDS / min(_turn(call, 1) for _ in range(2)))))
        for name, calls in contenders.items()
        for call in calls
    ]
    best = dict.fromkeys(contenders, float("inf"))
    deadline = time.perf_counter() + seconds
    while True:
        for name, call, repeats in players:
            best[name] = min(best[name], _turn(call, repeats))
        if time.perf_counter() > deadline:
            return best


def _turn(call: Call, repeats: int) -> float:
    call()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"(.+?)\s*: (.*)", info.read_text())) if info.exists() else {}
    if "model name" not in fields:
        return platform.processor()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


@functools.cache
def peak_macs_per_second(isa: str) -> float:
    """What one core does on nothing but the kernel set's multiply-accumulate, from registers."""
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "peak.so"), Path(__file__).with_name("peak.cpp")
        subprocess.run(["c++", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        spin = getattr(ctypes.CDLL(str(library)), f"spin_{isa}")
    spin.restype = ctypes.c_int64
    return float(spin()) / best_seconds({"peak": [spin]}, 0.5)["peak"]


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, ready for the docs."""
    widths = [max(map(len, cells)) for cells in zip(columns, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    for first, *rest in (columns, rule, *rows):
        cells = [cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)]
        print("|", " | ".join([first.ljust(widths[0]), *cells]), "|")
    print(flush=True)


def verdict(claim: str, holds: bool) -> bool:
    print(f"{'met   ' if holds else 'MISSED'} {claim}", flush=True)
    return holds
