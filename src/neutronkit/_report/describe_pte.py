"""Describes a .pte file, from its program and its export record."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from neutronkit import _core, _record
from neutronkit._errors import Error
from neutronkit._loading import tensor_infos
from neutronkit._pte import (
    BACKEND_ID,
    DelegateCall,
    KernelCall,
    Method,
    Tensor,
    ValueList,
    read_pte,
)
from neutronkit._record import Fallback, read_record
from neutronkit._report.description import Description, Partition
from neutronkit._report.footprints import direct_footprints, executorch_footprint
from neutronkit._report.timeline import Buffer, Step, follow, program_steps


def describe_pte(data: bytes, recorded: _record.Method | None = None) -> Description:
    """`recorded` stands in for an export record that was left out of the file."""
    pte = read_pte(data)
    method = pte.main
    if record := read_record(pte):
        recorded = record.methods.get(method.name)
    payloads = _payloads(method)
    if recorded and len(recorded.partitions) != len(payloads):
        raise Error("the export record does not describe this file's partitions")

    steps = list(_steps(method, payloads, recorded))
    fallbacks = _merged(recorded.fallbacks) if recorded else _unexplained_fallbacks(steps)
    layers = [p.layers for p in recorded.partitions] if recorded else [None] * len(payloads)
    notes = [] if recorded else ["The file has no export record, so its layers have no names."]
    if others := sorted({delegate.backend for delegate in method.delegates} - {BACKEND_ID}):
        notes.append(f"It also needs {' and '.join(others)}, whose work is counted as the CPU's.")
    if more := [m.name for m in pte.methods.values() if m.calls and m is not method]:
        notes.append(f"This is the method {method.name}; the file also has {', '.join(more)}.")
    is_open = all(payload.is_open for payload in payloads.values())
    return Description(
        format="pte",
        converter=("open" if is_open else "nxp") if payloads else None,
        file_bytes=len(data),
        inputs=tensor_infos(pte, method, "input", method.inputs),
        outputs=tensor_infos(pte, method, "output", method.outputs),
        partitions=list(map(_partition, payloads.values(), layers)),
        fallbacks=fallbacks,
        cpu_macs=sum(fallback.macs for fallback in fallbacks) if recorded else None,
        cpu_kernels=sorted(op for op in method.operators if not op.startswith("executorch_prim::")),
        footprints=[executorch_footprint(data), *direct_footprints(data)],
        timeline=follow(steps, _buffers(method, method.outputs)),
        notes=notes,
    )


def _payloads(method: Method) -> dict[int, _core.Payload]:
    """By the position of their calls."""
    return {
        position: _core.parse_payload(bytes(method.delegates[call.delegate].payload))
        for position, call in enumerate(method.calls)
        if isinstance(call, DelegateCall) and method.delegates[call.delegate].backend == BACKEND_ID
    }


def _partition(payload: _core.Payload, layers: Sequence[_record.Layer] | None) -> Partition:
    return Partition(
        layers=None if layers is None else len(layers),
        macs=None if layers is None else sum(layer.macs for layer in layers),
        microcode=payload.microcode,
        weights=payload.weights,
        scratch_bytes=payload.scratch_bytes,
    )


def _steps(
    method: Method, payloads: dict[int, _core.Payload], recorded: _record.Method | None
) -> Iterator[Step]:
    partition_numbers = {position: number for number, position in enumerate(payloads)}
    unplaced = deque(recorded.fallbacks if recorded else ())
    for position, call in enumerate(method.calls):
        if isinstance(call, KernelCall):
            yield _kernel_step(method, call, unplaced)
        elif position in payloads:
            number = partition_numbers[position]
            layers = recorded.partitions[number].layers if recorded else None
            yield from _partition_steps(method, call, payloads[position], layers, number)
        else:  # Which of another backend's arguments are outputs is not recorded: guess the last.
            backend = method.delegates[call.delegate].backend
            reads, writes = _buffers(method, call.args[:-1]), _buffers(method, call.args[-1:])
            yield Step(backend, "delegate", None, reads, writes)


def _kernel_step(method: Method, call: KernelCall, unplaced: deque[Fallback]) -> Step:
    """Kernel calls have no names, but come in the order of the fallbacks that they are for."""
    kind = call.operator.rpartition("::")[2].partition(".")[0]
    writes = _buffers(method, call.args[-1:])
    reads = _buffers(method, call.args[:-1])
    for buffer in writes:  # An out variant's results are among its arguments too.
        if buffer in reads:
            reads.remove(buffer)
    step = Step(kind.removesuffix("_per_tensor"), kind, None, reads, writes)
    fallback = next((f for f in unplaced if f.output_bytes == step.output_bytes), None)
    if step.is_boundary or fallback is None:
        return step
    while unplaced.popleft() is not fallback:
        pass
    return dataclasses.replace(step, name=fallback.module or kind, macs=fallback.macs)


def _partition_steps(
    method: Method,
    call: DelegateCall,
    payload: _core.Payload,
    layers: Sequence[_record.Layer] | None,
    number: int,
) -> list[Step]:
    positions = [*payload.input_map, *(payload.argument_count + i for i in payload.output_map)]
    ports = _buffers(
        method, [call.args[i] for i in positions if i < len(call.args)], constants=True
    )
    if len(ports) != len(positions):
        raise Error(f"the call of partition {number} does not have the tensors that it needs")
    if payload.is_open:
        return program_steps(payload.microcode, payload.weights, layers, ports, number)
    reads, writes = ports[: len(payload.input_map)], ports[len(payload.input_map) :]
    writes.append(Buffer(number, 0, payload.scratch_bytes))
    macs = _partition(payload, layers).macs
    return [Step(f"partition {number}", "NeutronGraph", number, reads, writes, macs)]


def _buffers(method: Method, indices: Iterable[int], *, constants: bool = False) -> list[Buffer]:
    buffers = []
    for outer in indices:
        held = method.values[outer]
        for index in held.indices if isinstance(held, ValueList) else (outer,):
            value = method.values[index]
            if isinstance(value, Tensor) and (value.constant is None or constants):
                space = f"value {index}" if value.pool is None else f"pool {value.pool}"
                buffers.append(Buffer(space, value.offset, 0 if value.constant else value.nbytes))
    return buffers


def _merged(fallbacks: Iterable[Fallback]) -> list[Fallback]:
    """An operator that is decomposed for the CPU is refused once for each of its pieces."""
    merged = []
    for _, group in groupby(fallbacks, lambda f: (f.module, f.operator, f.reason)):
        pieces = list(group)
        merged.append(
            dataclasses.replace(
                pieces[0],
                macs=sum(piece.macs for piece in pieces),
                output_bytes=sum(piece.output_bytes for piece in pieces),
            )
        )
    return merged


def _unexplained_fallbacks(steps: Iterable[Step]) -> list[Fallback]:
    reason = "the file has no export record that would say why"
    return [
        Fallback(step.name, "", step.kind, reason, "", 0, step.output_bytes)
        for step in steps
        if step.partition is None and not step.is_boundary
    ]
