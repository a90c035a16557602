"""Reads what a .pte file holds, without importing torch.

ExecuTorch's own Python reader lives under `executorch.exir`, whose import takes seconds. The slot
numbers here follow `executorch/schema/program.fbs`, which only ever appends fields.
"""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from neutronkit._errors import Error

BACKEND_ID = "NeutronBackend"

_DTYPES = {
    0: ("uint8", 1),
    1: ("int8", 1),
    2: ("int16", 2),
    3: ("int32", 4),
    4: ("int64", 8),
    5: ("float16", 2),
    6: ("float32", 4),
    7: ("float64", 8),
    11: ("bool", 1),
    15: ("bfloat16", 2),
    27: ("uint16", 2),
    28: ("uint32", 4),
    29: ("uint64", 8),
}


@dataclass(frozen=True)
class Tensor:
    shape: tuple[int, ...]
    dtype: str
    dim_order: tuple[int, ...]
    nbytes: int
    pool: int | None  # Index into Method.pool_bytes; None for constants and unplanned tensors.
    offset: int
    constant: memoryview | None


@dataclass(frozen=True)
class ValueList:
    """A list whose items are other values of the method."""

    indices: tuple[int, ...]


Value = Tensor | ValueList | bool | int | float | str | None


@dataclass(frozen=True)
class Delegate:
    backend: str
    payload: memoryview
    compile_specs: dict[str, bytes]


@dataclass(frozen=True)
class KernelCall:
    operator: str  # As the runtime registers it: "aten::add.out".
    args: tuple[int, ...]  # Indices into Method.values; the result comes last.


@dataclass(frozen=True)
class DelegateCall:
    delegate: int  # Index into Method.delegates.
    args: tuple[int, ...]  # Inputs, then outputs.
    planned_scratch_bytes: int


@dataclass(frozen=True)
class Method:
    name: str
    values: tuple[Value, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    calls: tuple[KernelCall | DelegateCall, ...]  # In order; moves and jumps are left out.
    operators: tuple[str, ...]
    delegates: tuple[Delegate, ...]
    pool_bytes: tuple[int, ...]


@dataclass(frozen=True)
class Pte:
    methods: dict[str, Method]
    named_data: dict[str, memoryview]

    @property
    def main(self) -> Method:
        """`forward`, or else the first method."""
        return self.methods.get("forward") or next(iter(self.methods.values()))

    def constant(self, method: str) -> Value:
        """What a constant method returns, or None if the file has no such method."""
        found = self.methods.get(method)
        if found is None or found.calls or len(found.outputs) != 1:
            return None
        return found.values[found.outputs[0]]

    def quantization(self, port: str) -> tuple[float, int] | None:
        """The scale and zero point of an int8 input or output, named like "input0" or "output2"."""
        scale, zero_point = self.constant(f"{port}_scale"), self.constant(f"{port}_zp")
        if isinstance(scale, float) and isinstance(zero_point, int):
            return scale, zero_point
        return None


def is_pte(data: bytes) -> bool:
    return data[4:6] == b"ET" and data[6:8].isdigit()


def read_pte(data: bytes) -> Pte:
    """Payloads and constants in the result are views of `data`."""
    if not is_pte(data):
        raise Error(f"expected a .pte file, with 'ET12' at byte 4, but found {data[4:8]!r}")
    try:
        return _Program(memoryview(data)).read()
    except (struct.error, IndexError, ValueError) as error:
        raise Error(
            f"the .pte file is truncated or damaged: its tables do not fit its {len(data):,} bytes"
        ) from error


def _span(data: memoryview, start: int, size: int) -> memoryview:
    if start < 0 or size < 0 or start + size > len(data):
        raise IndexError(start)
    return data[start : start + size]


class _Table:
    """A FlatBuffers table whose every access is checked against the buffer's ends."""

    def __init__(self, data: memoryview, reference: int) -> None:
        self._data = data
        self._start = reference + self._read("I", reference)
        self._vtable = self._start - self._read("i", self._start)

    def _read(self, code: str, at: int) -> int:
        value: int = struct.unpack("<" + code, _span(self._data, at, struct.calcsize(code)))[0]
        return value

    def _field(self, slot: int) -> int | None:
        entry = 4 + 2 * slot
        if entry >= self._read("H", self._vtable):
            return None
        offset = self._read("H", self._vtable + entry)
        return self._start + offset if offset else None

    def _vector(self, slot: int, item_bytes: int) -> tuple[int, memoryview]:
        at = self._field(slot)
        if at is None:
            return 0, self._data[:0]
        at += self._read("I", at)
        return at + 4, _span(self._data, at + 4, self._read("I", at) * item_bytes)

    def number(self, slot: int, code: str) -> int:
        at = self._field(slot)
        return 0 if at is None else self._read(code, at)

    def numbers(self, slot: int, code: str) -> tuple[int, ...]:
        _, items = self._vector(slot, struct.calcsize(code))
        return tuple(item for (item,) in struct.iter_unpack("<" + code, items))

    def blob(self, slot: int) -> memoryview:
        return self._vector(slot, 1)[1]

    def text(self, slot: int) -> str:
        return bytes(self.blob(slot)).decode(errors="replace")

    def optional(self, slot: int) -> "_Table | None":
        at = self._field(slot)
        return None if at is None else _Table(self._data, at)

    def table(self, slot: int) -> "_Table":
        table = self.optional(slot)
        if table is None:
            raise ValueError(slot)
        return table

    def tables(self, slot: int) -> list["_Table"]:
        start, items = self._vector(slot, 4)
        return [_Table(self._data, at) for at in range(start, start + len(items), 4)]


def _indices(table: _Table, slot: int, count: int, code: str = "I") -> tuple[int, ...]:
    indices = table.numbers(slot, code)
    if any(index >= count for index in indices):
        raise IndexError(slot)
    return indices


class _Program:
    def __init__(self, data: memoryview) -> None:
        self._root = _Table(data, 0)
        base = 0
        if bytes(data[8:12]) == b"eh00":
            program_bytes, base = struct.unpack_from("<QQ", data, 16)
            _span(data, 0, program_bytes)
        self._segments = [
            _span(data, base + segment.number(0, "Q"), segment.number(1, "Q"))
            for segment in self._root.tables(4)
        ]
        self._inline_constants = self._root.tables(2)
        self._inline_payloads = self._root.tables(3)
        constants = self._root.optional(5)
        self._constant_segment = constants.number(0, "I") if constants else 0
        self._constant_offsets = constants.numbers(1, "Q") if constants else ()

    def read(self) -> Pte:
        methods = [self._method(plan) for plan in self._root.tables(1)]
        if not methods:
            raise Error("the .pte file has no method")
        return Pte(
            methods={method.name: method for method in methods},
            named_data={
                entry.text(0): self._segments[entry.number(1, "I")]
                for entry in self._root.tables(7)
            },
        )

    def _method(self, plan: _Table) -> Method:
        values = tuple(self._value(value) for value in plan.tables(2))
        operators = tuple(f"{op.text(0)}.{op.text(1)}".rstrip(".") for op in plan.tables(6))
        delegates = tuple(self._delegate(delegate) for delegate in plan.tables(7))
        for value in values:
            if isinstance(value, ValueList) and any(i >= len(values) for i in value.indices):
                raise IndexError(value)
        return Method(
            name=plan.text(0),
            values=values,
            inputs=_indices(plan, 3, len(values)),
            outputs=_indices(plan, 4, len(values)),
            calls=tuple(_calls(plan, len(values), operators, len(delegates))),
            operators=operators,
            delegates=delegates,
            pool_bytes=plan.numbers(8, "Q")[1:],  # Entry 0 is reserved.
        )

    def _value(self, value: _Table) -> Value:
        match value.number(0, "B"):
            case 2:
                return value.table(1).number(0, "q")
            case 3:
                return bool(value.table(1).number(0, "B"))
            case 4:
                bits = value.table(1).number(0, "Q")
                return float(struct.unpack("<d", struct.pack("<Q", bits))[0])
            case 5:
                return self._tensor(value.table(1))
            case 6:
                return value.table(1).text(0)
            case 7:
                return ValueList(value.table(1).numbers(0, "Q"))
            case 10 | 11:  # In a list of optional tensors, -1 stands for None.
                return ValueList(tuple(i for i in value.table(1).numbers(0, "i") if i >= 0))
        return None

    def _tensor(self, tensor: _Table) -> Tensor:
        code = tensor.number(0, "b")
        dtype, item_bytes = _DTYPES.get(code, (f"scalar type {code}", 1))
        shape = tensor.numbers(2, "I")
        nbytes = math.prod(shape) * item_bytes
        allocation, buffer = tensor.optional(6), tensor.number(5, "I")
        return Tensor(
            shape=shape,
            dtype=dtype,
            dim_order=_indices(tensor, 3, len(shape), "B"),
            nbytes=nbytes,
            pool=allocation.number(0, "I") - 1 if allocation else None,
            offset=allocation.number(1, "I") + (allocation.number(2, "I") << 32)
            if allocation
            else 0,
            constant=self._constant(buffer, nbytes) if buffer and not allocation else None,
        )

    def _constant(self, buffer: int, nbytes: int) -> memoryview:
        if self._constant_offsets:
            segment = self._segments[self._constant_segment]
            return _span(segment, self._constant_offsets[buffer], nbytes)
        return _span(self._inline_constants[buffer].blob(0), 0, nbytes)

    def _delegate(self, delegate: _Table) -> Delegate:
        reference = delegate.table(1)
        index, in_segment = reference.number(1, "I"), reference.number(0, "b")
        return Delegate(
            backend=delegate.text(0),
            payload=self._segments[index] if in_segment else self._inline_payloads[index].blob(0),
            compile_specs={spec.text(0): bytes(spec.blob(1)) for spec in delegate.tables(2)},
        )


def _calls(
    plan: _Table, value_count: int, operators: tuple[str, ...], delegate_count: int
) -> Iterator[KernelCall | DelegateCall]:
    for chain in plan.tables(5):
        for instruction in chain.tables(2):
            kind = instruction.number(0, "B")
            if kind not in (1, 2):
                continue
            call = instruction.table(1)
            index, args = call.number(0, "I"), _indices(call, 1, value_count)
            if kind == 1:
                yield KernelCall(operators[index], args)
            elif index < delegate_count:
                yield DelegateCall(index, args, sum(s.number(1, "Q") for s in call.tables(2)))
            else:
                raise IndexError(index)
