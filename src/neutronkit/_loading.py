"""`nk.load`: from a .pte or TFLite file to a Model."""

import functools
import os

import numpy as np

from neutronkit import _core, _native, _pte
from neutronkit._errors import Error
from neutronkit._files import StrPath, read_model_file
from neutronkit._model import Model
from neutronkit._tensors import TensorInfo

# Other backends that the executorch wheel can run on any PC, and their libraries.
_BACKEND_LIBRARIES = {"XnnpackBackend": "executorch_backend_xnnpack"}


def load(source: StrPath | bytes, method: str | None = None) -> Model:
    """Load a .pte file or an int8 TFLite file, given by its path or its contents.

    `method` picks a method of a .pte file: by default `forward`, or else the first. The kernel set
    is the fastest that this CPU has, unless NEUTRONKIT_ISA names another.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        return _load_contents(bytes(source), method)
    if not isinstance(source, str | os.PathLike):
        raise Error(f"expected a model's path or its bytes, found {type(source).__name__}")
    contents = read_model_file(source)
    try:
        return _load_contents(contents, method)
    except Error as error:
        raise Error(f"{source}: {error}") from None


def is_tflite(contents: bytes) -> bool:
    return contents[4:8] == b"TFL3"


def _load_contents(contents: bytes, method: str | None) -> Model:
    _core.selected_isa()
    if _pte.is_pte(contents):
        return _load_pte(contents, method)
    if not is_tflite(contents):
        raise foreign_file_error(contents)
    if method is not None:
        raise Error(f"expected a .pte file, which has methods such as {method!r}, found TFLite")
    return _load_tflite(contents)


def foreign_file_error(contents: bytes) -> Error:
    return Error(f"expected a .pte or TFLite model, found {_describe_foreign(contents)}")


def _describe_foreign(contents: bytes) -> str:
    if not contents:
        return "no bytes at all"
    if contents.startswith(b"PK\x03\x04"):
        return "a zip archive, such as a .pt, .pt2 or .npz file; export the model first"
    if contents.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer; fetch the file with `git lfs pull`"
    return f"{len(contents):,} bytes that start with {contents[:12]!r}"


def tflite_infos(converted: _core.Converted) -> tuple[list[TensorInfo], list[TensorInfo]]:
    inputs, outputs = (
        [
            TensorInfo(
                name=port.name,
                shape=tuple(port.shape),
                dtype=np.dtype(port.dtype),
                dim_order=tuple(range(len(port.shape))),
                scale=port.scale,
                zero_point=port.zero_point,
            )
            for port in ports
        ]
        for ports in (converted.inputs, converted.outputs)
    )
    return inputs, outputs


def _load_tflite(contents: bytes) -> Model:
    from neutronkit._converter import convert_open

    converted = convert_open(contents)
    inputs, outputs = tflite_infos(converted)
    engine = _core.Simulator(converted.microcode, converted.weights)
    return Model(engine, inputs, outputs, stateful=False, reload=functools.partial(load, contents))


def _load_pte(contents: bytes, name: str | None) -> Model:
    pte = _pte.read_pte(contents)
    if name is not None and name not in pte.methods:
        known = ", ".join(m.name for m in pte.methods.values() if m.inputs or m.calls)
        raise Error(f"expected the name of one of the file's methods ({known}), found {name!r}")
    method = pte.main if name is None else pte.methods[name]
    inputs = tensor_infos(pte, method, "input", method.inputs)
    outputs = tensor_infos(pte, method, "output", method.outputs)
    _prepare_runtime(method)
    fixed = {
        position: value
        for position, index in enumerate(method.inputs)
        if isinstance(value := method.values[index], bool | int | float | str)
    }
    try:
        engine = _core.PteMethod(contents, method.name, fixed)
    except Error:
        _explain_failure(method)
        raise
    reload = functools.partial(load, contents, name)
    return Model(engine, inputs, outputs, stateful=_has_state(method), reload=reload)


def tensor_infos(
    pte: _pte.Pte, method: _pte.Method, side: str, indices: tuple[int, ...]
) -> list[TensorInfo]:
    infos = []
    for position, index in enumerate(indices):
        tensor, name = method.values[index], f"{side}{position}"
        if not isinstance(tensor, _pte.Tensor):
            continue
        if tensor.dtype not in np.sctypeDict:
            raise Error(f"{name}: expected a type that NumPy has, found {tensor.dtype}")
        if sorted(tensor.dim_order) != list(range(len(tensor.shape))):
            raise Error(f"{name}: expected an order of its axes, found {tensor.dim_order}")
        quantization = pte.quantization(name) if method is pte.main else None
        infos.append(
            TensorInfo(
                name, tensor.shape, np.dtype(tensor.dtype), tensor.dim_order, *quantization or ()
            )
        )
    return infos


def _prepare_runtime(method: _pte.Method) -> None:
    """Load the kernels and backends that the method calls, or say why it cannot run here."""
    for delegate in method.delegates:
        if delegate.backend in _BACKEND_LIBRARIES:
            _native.load_library(_BACKEND_LIBRARIES[delegate.backend])
        elif delegate.backend == _pte.BACKEND_ID:
            if not _core.DELEGATE_IS_REGISTERED:
                raise Error("another NeutronBackend was registered in this process before ours")
            if not _core.parse_payload(bytes(delegate.payload)).is_open:
                raise Error(
                    "expected an open program, found NXP's microcode, which runs only on the NPU "
                    'through NXP\'s driver; export with converter="open" to run it here'
                )
    if any(not name.startswith("quantized_decomposed::") for name in method.operators):
        _native.load_library("executorch_kernels_optimized")


def _explain_failure(method: _pte.Method) -> None:
    """Raise the reason why a method does not load, if it is known: ExecuTorch gives only a code."""
    if missing := [name for name in method.operators if not _core.has_kernel(name)]:
        raise Error(
            f"ExecuTorch has no CPU kernel for {', '.join(missing)}; "
            "change the model, or register one in your application"
        )
    for delegate in method.delegates:
        if not _core.has_backend(delegate.backend):
            raise Error(f"the file needs the backend {delegate.backend!r}, which is not loaded")
        if delegate.backend == _pte.BACKEND_ID:
            payload = _core.parse_payload(bytes(delegate.payload))
            _core.Simulator(payload.microcode, payload.weights, "scalar")


def _has_state(method: _pte.Method) -> bool:
    """Whether a run may read what an earlier one wrote: only in-place operators change buffers."""
    return any(name.split(".")[0].endswith("_") for name in method.operators)
