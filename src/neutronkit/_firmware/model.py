"""A model file as firmware sees it: in the direct form, or in the ExecuTorch form."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neutronkit import _core, _loading, _pte, _record
from neutronkit._errors import Error
from neutronkit._tensors import TensorInfo

ALIGNMENT = 16

_QUANTIZE = "quantized_decomposed::quantize_per_tensor.out"
_DEQUANTIZE = "quantized_decomposed::dequantize_per_tensor.out"


class NotDirectError(Error):
    """The model is more than one partition."""


def aligned(nbytes: int) -> int:
    return -(-nbytes // ALIGNMENT) * ALIGNMENT


def size_of(port: TensorInfo) -> int:
    return math.prod(port.shape) * port.dtype.itemsize


@dataclass(frozen=True)
class Partition:
    """A payload, and what the export recorded about it, if anything."""

    data: bytes
    recorded: _record.Partition | None = None

    @functools.cached_property
    def payload(self) -> _core.Payload:
        return _core.parse_payload(self.data)

    @property
    def section_offsets(self) -> tuple[int, int, int]:
        """Of the microcode, the weights and the kernels, which end the payload."""
        kernels = len(self.data) - len(self.payload.kernels)
        weights = kernels - aligned(len(self.payload.weights))
        return weights - aligned(len(self.payload.microcode)), weights, kernels

    @property
    def buffer_bytes(self) -> tuple[int, ...]:
        """Scratch, profile, debug and prefetch, each rounded up."""
        p = self.payload
        sizes = (p.scratch_bytes, p.profile_bytes, p.debug_bytes, p.prefetch_bytes)
        return tuple(map(aligned, sizes))

    @property
    def scratch_bytes(self) -> int:
        """What the caller provides: all four buffers, and never an array of no size."""
        return max(sum(self.buffer_bytes), ALIGNMENT)

    @property
    def npu_order(self) -> list[int]:
        """For each of the NPU's inputs and then outputs, its place among the call's arguments."""
        p = self.payload
        return [*p.input_map, *(p.argument_count + place for place in p.output_map)]


@dataclass(frozen=True)
class Model:
    data: bytes  # What goes into flash: the payload of a direct model, or else the .pte file.
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    partitions: tuple[Partition, ...]

    @property
    def ports(self) -> tuple[TensorInfo, ...]:
        return self.inputs + self.outputs

    @property
    def is_open(self) -> bool:
        return all(partition.payload.is_open for partition in self.partitions)

    @property
    def open_microcodes(self) -> list[bytes]:
        return [p.payload.microcode for p in self.partitions if p.payload.is_open]


@dataclass(frozen=True)
class DirectModel(Model):
    """One partition. Its ports are int8 as the driver has them, even where the .pte's are float."""

    argument_ports: tuple[int, ...]  # For each argument of the call, its index in `ports`.


@dataclass(frozen=True)
class ExecuTorchModel(Model):
    method: _pte.Method

    @property
    def has_cpu_arithmetic(self) -> bool:
        return not set(self.method.operators) <= {_QUANTIZE, _DEQUANTIZE}


def direct_model(contents: bytes) -> DirectModel:
    if _loading.is_tflite(contents):
        return _from_tflite(contents)
    whole = executorch_model(contents)
    method = whole.method
    calls = [call for call in method.calls if isinstance(call, _pte.DelegateCall)]
    if len(calls) != 1 or len(whole.partitions) != 1 or whole.has_cpu_arithmetic:
        on_cpu = [name for name in method.operators if name not in (_QUANTIZE, _DEQUANTIZE)]
        raise NotDirectError(
            "the direct form needs a model that is one Neutron partition; this one has "
            f"{len(calls)} delegate call{'' if len(calls) == 1 else 's'}"
            + (f", and runs {', '.join(on_cpu)} on the CPU" if on_cpu else "")
        )
    return _from_call(whole, calls[0].args)


def executorch_model(contents: bytes) -> ExecuTorchModel:
    if _loading.is_tflite(contents):
        raise Error("the ExecuTorch form needs a .pte file; a TFLite file takes the direct form")
    if not _pte.is_pte(contents):
        raise _loading.foreign_file_error(contents)
    pte = _pte.read_pte(contents)
    method = pte.main
    return ExecuTorchModel(
        contents,
        tuple(_loading.tensor_infos(pte, method, "input", method.inputs)),
        tuple(_loading.tensor_infos(pte, method, "output", method.outputs)),
        _partitions(pte),
        method,
    )


def _from_tflite(contents: bytes) -> DirectModel:
    from neutronkit._converter import convert_open

    converted = convert_open(contents)
    inputs, outputs = _loading.tflite_infos(converted)
    payload = _core.write_payload(
        converted.microcode,
        converted.weights,
        channels_last_inputs=[False] * len(inputs),
        channels_last_outputs=[False] * len(outputs),
    )
    order = tuple(range(len(inputs) + len(outputs)))
    return DirectModel(payload, tuple(inputs), tuple(outputs), (Partition(payload),), order)


def _partitions(pte: _pte.Pte) -> tuple[Partition, ...]:
    method = pte.main
    calls = [call for call in method.calls if isinstance(call, _pte.DelegateCall)]
    delegates = [method.delegates[call.delegate] for call in calls]
    payloads = [bytes(d.payload) for d in delegates if d.backend == _pte.BACKEND_ID]
    record = _record.read_record(pte)
    if record is None:
        return tuple(map(Partition, payloads))
    recorded = record.methods.get(method.name)
    if recorded is None or len(recorded.partitions) != len(payloads):
        raise Error("the export record is damaged: it does not describe this file's partitions")
    return tuple(map(Partition, payloads, recorded.partitions))


def _from_call(whole: ExecuTorchModel, arguments: Sequence[int]) -> DirectModel:
    """Looks through the quantization on either side of the only delegate call."""
    method, (partition,) = whole.method, whole.partitions
    payload = partition.payload
    if len(arguments) != payload.argument_count + len(payload.output_map):
        raise Error("the .pte file is damaged: its delegate call does not match the payload")
    flags = [*payload.channels_last_inputs, *payload.channels_last_outputs]
    channels_last = dict(zip(partition.npu_order, flags, strict=True))
    outer = [i for i in method.inputs + method.outputs if isinstance(method.values[i], _pte.Tensor)]

    found: dict[int, TensorInfo] = {}
    places = []
    for position, argument in enumerate(arguments):
        is_input = position < payload.argument_count
        value, quantization = _across_boundary(method, argument, is_input)
        side = range(len(whole.inputs)) if is_input else range(len(whole.inputs), len(outer))
        place = next((place for place in side if outer[place] == value), None)
        tensor = method.values[argument]
        if place is None or place in found or not isinstance(tensor, _pte.Tensor):
            break
        port = whole.ports[place]
        if quantization:
            dtype = np.dtype(tensor.dtype)
            port = TensorInfo(port.name, port.shape, dtype, tensor.dim_order, *quantization)
        if channels_last.get(position) and len(port.shape) >= 3:
            port = dataclasses.replace(port, dim_order=(0, *range(2, len(port.shape)), 1))
        found[place] = port
        places.append(place)
    if not len(places) == len(arguments) == len(outer):
        raise NotDirectError(
            "the direct form needs the model's inputs and outputs to be those of its partition, "
            "one for one; here some are unused, repeated or passed around it"
        )
    ports = tuple(found[place] for place in range(len(outer)))
    split = len(whole.inputs)
    return DirectModel(partition.data, ports[:split], ports[split:], (partition,), tuple(places))


def _across_boundary(
    method: _pte.Method, value: int, is_input: bool
) -> tuple[int, tuple[float, int] | None]:
    """The float value that a delegate's argument stands for and its quantization, or itself."""
    operator, near, far = (_QUANTIZE, -1, 0) if is_input else (_DEQUANTIZE, 0, -1)
    for call in method.calls:
        if not isinstance(call, _pte.KernelCall) or call.operator != operator:
            continue
        match [method.values[index] for index in call.args[1:3]]:
            case [float(scale), int(zero_point)] if call.args[near] == value:
                return call.args[far], (scale, zero_point)
    return value, None
