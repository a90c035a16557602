"""A first look at some of a float model's values, before it is calibrated."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from neutronkit._fx.walk import Walk
from neutronkit._quantize.inputs import Sample

_SAMPLES = 4


class Glance(NamedTuple):
    noise: float  # The RMS error of rounding the tensor to int8.
    measures: Tensor  # With a row for each sample.


# For each question that was asked of the data, the names of the nodes for which the answer was yes.
Verdicts = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Evidence:
    """Verdicts that it is given stand, so that other data can repeat an export's decisions."""

    samples: Sequence[Sample]
    verdicts: Verdicts

    def decide(
        self,
        question: str,
        model: GraphModule,
        nodes: Collection[Node],
        measure: Callable[[Node, Tensor], Tensor],
        holds: Callable[[Node, Mapping[Node, Glance]], bool],
        also_seen: Collection[Node] = (),
    ) -> list[Node]:
        """The nodes of which `holds` is true, given a glance at them and at those `also_seen`."""
        if nodes and question not in self.verdicts:
            seen = _glance(model, self.samples, {*nodes, *also_seen}, measure)
            self.verdicts[question] = tuple(x.name for x in nodes if x in seen and holds(x, seen))
        return [node for node in nodes if node.name in self.verdicts[question]]


def _glance(
    model: GraphModule,
    samples: Sequence[Sample],
    nodes: Collection[Node],
    measure: Callable[[Node, Tensor], Tensor],
) -> dict[Node, Glance]:
    """It leaves out the nodes that the samples do not reach."""
    seen: defaultdict[Node, list[tuple[Tensor, ...]]] = defaultdict(list)

    def visit(node: Node, value: Any) -> Any:
        if node in nodes and value.numel():
            seen[node].append((*value.aminmax(), measure(node, value)))
        return value

    walk = Walk(model, visit)
    with contextlib.suppress(RuntimeError, IndexError), torch.no_grad():  # Calibration will tell.
        for sample in samples[:: max(1, len(samples) // _SAMPLES)][:_SAMPLES] if nodes else ():
            walk(sample)
    glances = {}
    for node, rows in seen.items():
        lows, highs, measures = map(torch.stack, zip(*rows, strict=True))
        span = float(highs.max().clamp(min=0) - lows.min().clamp(max=0))
        glances[node] = Glance(span / 255 / math.sqrt(12), measures)
    return glances
