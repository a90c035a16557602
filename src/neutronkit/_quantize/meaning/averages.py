"""Gives an average a scale of its own where it is far smaller than what it averages.

The NPU's means and pools keep their input's scale. A product with ones, or a depthwise
convolution, does the same sum and may change it.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from neutronkit._fx import graphs
from neutronkit._fx.nodes import arguments, emit, is_float, tensor_of
from neutronkit._fx.origins import why_in_float
from neutronkit._fx.qdq import input_of
from neutronkit._quantize.meaning.glance import Evidence, Glance

aten = torch.ops.aten

OWN_SCALE = "neutronkit_own_scale"  # Marks the node's meta, for the annotation.

_POOLS = (aten.avg_pool1d.default, aten.avg_pool2d.default)
_ADAPTIVE = (
    aten.adaptive_avg_pool1d.default,
    aten.adaptive_avg_pool2d.default,
    aten._adaptive_avg_pool2d.default,
)
_LARGEST_ROUNDING_ERROR = 0.03
_LARGEST_KERNEL_VOLUME = 1 << 15  # Well within what a convolution may have.


def free_small_averages(model: GraphModule, evidence: Evidence) -> None:
    averages = [
        node
        for node in model.graph.nodes
        if node.target in (aten.mean.dim, *_POOLS, *_ADAPTIVE)
        if is_float(node) and not why_in_float(node)
    ]

    def power(_: Node, value: Tensor) -> Tensor:
        return value.square().mean()

    def is_small(node: Node, seen: Mapping[Node, Glance]) -> bool:
        signal = seen[node].measures.mean().sqrt()
        return bool(seen[input_of(node)].noise > _LARGEST_ROUNDING_ERROR * signal > 0)

    inputs = list(map(input_of, averages))
    for node in evidence.decide("small", model, averages, power, is_small, inputs):
        with model.graph.inserting_before(node):
            _free(model, node)


def _free(model: GraphModule, node: Node) -> None:
    if node.target == aten.mean.dim:
        node.meta[OWN_SCALE] = True
        return
    x, rank = input_of(node), 1 if "1d" in str(node.target) else 2
    old, new = (list(tensor_of(each).shape[-rank:]) for each in (x, node))
    if node.target in _POOLS:
        kernel, stride, padding, ceil_mode, counts_padding, *divisor = arguments(node)[1:]
        kernel, stride, padding = (
            (each * rank)[:rank] for each in (kernel, stride or kernel, padding)
        )
        if ceil_mode or any(divisor) or (any(padding) and not counts_padding):
            return
    elif any(before % after for before, after in zip(old, new, strict=True)):
        return
    else:
        kernel = stride = [before // after for before, after in zip(old, new, strict=True)]
        padding = [0] * rank
    channels = tensor_of(x).shape[-rank - 1]
    if kernel == old and not any(padding):
        average = emit(node, aten.mean.dim, x, list(range(-rank, 0)), True)
        average.meta[OWN_SCALE] = True
    elif channels * math.prod(kernel) <= _LARGEST_KERNEL_VOLUME:
        shares = torch.full((channels, 1, *kernel), 1 / math.prod(kernel))
        weights = graphs.add_constant(model, node, f"{node.name}_shares", shares)
        convolve = aten.conv1d.default if rank == 1 else aten.conv2d.default
        average = emit(node, convolve, x, weights, None, stride, padding, [1] * rank, channels)
    else:
        return
    node.replace_all_uses_with(average)
