"""What surrounds the kernels: a call, a data set on two threads, loading, and converting."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import neutronkit as nk
from benchmarks.tflite_models import MLPERF_TINY, noise_for, xnnpack_call
from benchmarks.timing import DATA, best_seconds, verdict


def _path(name: str) -> Path:
    return DATA / "tflite" / f"{name}_int8.tflite"


def _call_cost(seconds: float) -> bool:
    contents = _path("tflm_hello_world").read_bytes()
    model = nk.load(contents)
    arrays = noise_for(model)
    ours, theirs = best_seconds(
        {
            "ours": [functools.partial(model.run, *arrays)],
            "litert": [xnnpack_call(contents, arrays)],
        },
        seconds,
    ).values()
    claim = f"a call of a 288-MAC model: {ours * 1e6:.2f} us, LiteRT {theirs * 1e6:.2f} us (1 us)"
    return verdict(claim, ours < 1e-6)


def _two_threads(seconds: float) -> bool:
    model = nk.load(_path("mlperf_ic_resnet8"))
    with np.load(DATA / "datasets/cifar10_test_1000.npz") as arrays:
        images = np.tile((arrays["images"] ^ 0x80).view(np.int8), (3, 1, 1, 1))
    calls = {str(n): [functools.partial(model.run_batch, images, threads=n)] for n in (1, 2)}
    one, two = best_seconds(calls, 3 * seconds).values()
    claim = (
        f"ResNet-8 on a data set: {len(images) / one:,.0f} images a second on one thread, "
        f"{len(images) / two:,.0f} on two, {one / two:.2f} (1.8)"
    )
    return verdict(claim, one / two >= 1.8)


def _loading() -> bool:
    calls = {name: [functools.partial(nk.load, _path(name))] for name in MLPERF_TINY}
    times = best_seconds(calls, 1)
    listed = ", ".join(f"{name} {time * 1e3:.0f}" for name, time in times.items())
    return verdict(f"nk.load, ms: {listed} (100)", max(times.values()) < 0.1)


def _whole_process() -> bool:
    path = _path("mlperf_vww_mobilenet")
    with tempfile.TemporaryDirectory() as folder:
        np.save(source := Path(folder, "x.npy"), *noise_for(nk.load(path)))
        command = [sys.executable, "-m", "neutronkit", "run", path, source, "-o", f"{folder}/y.npz"]
        call = functools.partial(subprocess.run, command, check=True, capture_output=True)
        time = best_seconds({"run": [call]}, 1)["run"]
    return verdict(f"neutronkit run, as a whole process: {time:.2f} s (1)", time < 1)


def run(seconds: float) -> bool:
    print()
    return all([_call_cost(seconds), _two_threads(seconds), _loading(), _whole_process()])
