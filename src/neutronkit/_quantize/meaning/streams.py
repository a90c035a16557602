"""Keeps in float a sum whose rows differ widely in size, where each row is normalised afterwards.

A transformer's class token may be a hundredth of its other tokens. In int8 it would be noise, which
LayerNorm then makes as large as the rest. Additions are cheap, and the norm is on the CPU anyway.
"""

import functools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from neutronkit._fx.constants import ConstantNodes
from neutronkit._fx.nodes import is_float
from neutronkit._fx.origins import Need, keep_in_float, need_of
from neutronkit._fx.qdq import input_of
from neutronkit._operators.entry import only_moves
from neutronkit._quantize.meaning.glance import Evidence, Glance

aten = torch.ops.aten

_NORMS = (aten.layer_norm.default, aten.rms_norm.default)
_JOINS = (aten.add.Tensor, aten.sub.Tensor, aten.cat.default)
_LARGEST_ROUNDING_ERROR = 0.05  # Of the smallest row, in most samples.


def keep_uneven_streams_in_float(
    model: GraphModule, constants: ConstantNodes, evidence: Evidence
) -> None:
    @functools.cache
    def is_stream(node: Node) -> bool:
        if node in constants or not is_float(node) or need_of(node) is Need.EXECUTORCH:
            return False
        return node.target in _JOINS or (only_moves(node) and is_stream(input_of(node)))

    norms = {
        input_of(node): node
        for node in model.graph.nodes
        if node.target in _NORMS and need_of(node) in (None, Need.CPU) and is_stream(input_of(node))
    }

    def smallest_row(node: Node, value: Tensor) -> Tensor:
        shape: Sequence[int] = norms[node].args[1]
        sizes = value.flatten(-len(shape)).square().mean(-1).sqrt()
        return sizes.where(sizes > 0, torch.inf).min()  # Zeros are exact.

    def is_uneven(node: Node, seen: Mapping[Node, Glance]) -> bool:
        return bool(seen[node].noise > _LARGEST_ROUNDING_ERROR * seen[node].measures.median())

    kept = {norms[x] for x in evidence.decide("uneven", model, norms, smallest_row, is_uneven)}
    for node in reversed(model.graph.nodes):
        if node in kept:
            keep_in_float(node, "rows of very different sizes are normalised, so they need float")
            kept.update(filter(is_stream, node.all_input_nodes))
