"""The export record: what a .pte says about itself to tools that get only the file.

It is the string that the constant method `RECORD_METHOD` returns: JSON, deflated because it ends
up in flash, in base 85. Readers ignore keys that they do not know, and a key may be added with a
default; any other change takes a new `VERSION`. The record holds none of the user's data.
"""

import base64
import dataclasses
import hashlib
import json
import types
import typing
import zlib
from dataclasses import dataclass, field
from typing import Any

from neutronkit._base.errors import Error
from neutronkit._base.tensors import Quantization
from neutronkit._base.text import format_share
from neutronkit._formats.pte import Pte

RECORD_METHOD = "neutronkit_record"
VERSION = 1
SELF_TEST_BYTES = 4096

_MAX_JSON_BYTES = 64 << 20


@dataclass(frozen=True)
class Boundary:
    """An input or output of a partition. One that is not quantized has a scale of 0."""

    name: str
    shape: tuple[int, ...]  # In PyTorch's axis order.
    scale: float
    zero_point: int
    channels_last: bool  # The driver's buffer has axis 1 moved to the end.
    dtype: str = "int8"


@dataclass(frozen=True)
class Layer:
    """One instruction of the open converter's Program."""

    name: str  # The module's path in the model or, outside any module, the node's name.
    kind: str
    macs: int
    nbytes: int


@dataclass(frozen=True)
class RecordedRun:
    """What the simulator made of generated inputs, as the bytes of the driver's buffers."""

    seed: int
    outputs: tuple[bytes, ...]  # The first SELF_TEST_BYTES of each.


def generated_input(seed: int, index: int, nbytes: int) -> bytes:
    """The self-test's input number `index`."""
    return hashlib.shake_128(f"{seed}:{index}".encode()).digest(nbytes)


@dataclass(frozen=True)
class UnprovenForm:
    """A layer that NXP's converter was given in a form that it is not known to get right."""

    name: str
    operator: str
    reason: str


@dataclass(frozen=True)
class PartitionRecord:
    """One delegate call. Tensors are in the order of its arguments, whatever the converter."""

    inputs: tuple[Boundary, ...]
    outputs: tuple[Boundary, ...]
    layers: tuple[Layer, ...]
    self_test: RecordedRun
    npu_cycles: tuple[int, ...] = ()  # An estimate for each layer of an NPU partition.
    unproven: tuple[UnprovenForm, ...] = ()  # Likewise only for that.


@dataclass(frozen=True)
class Fallback:
    """An operator that is not on the NPU."""

    node: str
    module: str  # Empty outside any module.
    operator: str
    reason: str
    remedy: str
    macs: int
    output_bytes: int
    label: str = ""  # The name that its node had when the model was captured.
    place: str = "executorch"  # Or "cpu", for a CPU partition.


@dataclass(frozen=True)
class TradePoint:
    """One choice of activations to widen."""

    tensors: int
    added_seconds: float  # An estimate.
    error: float  # Of the worst output, in a simulation on calibration data.


@dataclass(frozen=True)
class WideTensor:
    node: str  # As the keys of `MethodRecord.activations`.
    layer: str
    dtype: str


@dataclass(frozen=True)
class Repairs:
    """What the calibration data decided, besides ranges."""

    samples: int = 0  # Set aside to judge by. With 0, no repair was tried.
    kept: tuple[str, ...] = ()
    errors_before: tuple[float, ...] = ()  # Of each output, on those samples.
    errors_after: tuple[float, ...] = ()
    # For activations whose channels were rescaled: each factor, in eighths of an octave.
    factors: dict[str, tuple[int, ...]] = field(default_factory=dict)
    per_channel: tuple[str, ...] = ()  # The linear layers with a scale for each channel.
    error_goal: float = 0.0  # With 0, there was none.
    wide: tuple[WideTensor, ...] = ()
    # For the layers that were levelled: the factor of each input channel, likewise.
    levels: dict[str, tuple[int, ...]] = field(default_factory=dict)
    trade: tuple[TradePoint, ...] = ()  # The first is the file's.
    # By question, the nodes that a first look at the data singled out, before any repair.
    verdicts: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def shortfall(self) -> str | None:
        if not self.trade or self.trade[0].error <= self.error_goal:
            return None
        least = min(trial.error for trial in self.trade)
        return (
            f"The error goal of {format_share(self.error_goal)} cannot be met: the file is at "
            f"{format_share(self.trade[0].error)}, and the least that wider layers reach is "
            f"{format_share(least)}. Weights stay int8, and with remove_quant_io_ops so do inputs "
            "and outputs. Quantization-aware training may help"
        )


@dataclass(frozen=True)
class MethodRecord:
    partitions: tuple[PartitionRecord, ...]  # In the order in which they are called.
    fallbacks: tuple[Fallback, ...]
    # Scale and zero point of each quantized activation, by its node in the converted PT2E graph.
    activations: dict[str, Quantization]
    cpu_partitions: tuple[PartitionRecord, ...] = ()  # Likewise in the order of their calls.
    repairs: Repairs = field(default_factory=Repairs)


@dataclass(frozen=True)
class Record:
    converter: str
    target: str
    float_modules: tuple[str, ...]
    methods: dict[str, MethodRecord]
    notes: dict[str, Any] = field(default_factory=dict)  # The command line's, such as class names.
    fallback: str = "float"
    sdk_version: str = ""  # With NXP's converter, as in SdkRelease.
    sdk_build: str = ""

    def encode(self) -> str:
        content = {"version": VERSION, **dataclasses.asdict(self)}
        text = json.dumps(content, separators=(",", ":"), default=bytes.hex)
        return base64.b85encode(zlib.compress(text.encode(), 9)).decode()

    @staticmethod
    def decode(encoded: object) -> "Record":
        """`encoded` is whatever the file's `RECORD_METHOD` returns, and is not trusted."""
        try:
            inflater = zlib.decompressobj()
            text = inflater.decompress(base64.b85decode(_parse(str, encoded)), _MAX_JSON_BYTES)
            if not inflater.eof:
                raise ValueError("it is cut short or too large")
            content = _parse(dict[str, Any], json.loads(text))
            if content.get("version") != VERSION:
                raise Error(
                    f"the export record has version {content.get('version')!r}; "
                    f"this neutronkit reads version {VERSION}"
                )
            record: Record = _parse(Record, content)
        except (ValueError, TypeError, RecursionError, zlib.error) as error:
            raise Error(f"the export record is damaged: {error}") from error
        return record


def read_record(pte: Pte) -> Record | None:
    encoded = pte.constant(RECORD_METHOD)
    return None if encoded is None else Record.decode(encoded)


def _parse(kind: Any, value: Any) -> Any:
    """Builds a value of the annotated type `kind` from JSON, or raises TypeError or ValueError."""
    if kind is Any:
        return value
    if kind is bytes:
        return bytes.fromhex(value)
    if isinstance(kind, types.GenericAlias):
        arguments = typing.get_args(kind)
        if typing.get_origin(kind) is dict:
            return {key: _parse(arguments[1], item) for key, item in _parse(dict, value).items()}
        items = _parse(list, value)
        kinds = arguments[:1] * len(items) if arguments[-1] is ... else arguments
        return tuple(_parse(*pair) for pair in zip(kinds, items, strict=True))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        given = _parse(dict, value)
        known = [entry for entry in dataclasses.fields(kind) if entry.name in given]
        return kind(**{entry.name: _parse(entry.type, given[entry.name]) for entry in known})
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
