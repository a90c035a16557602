"""Gives a softmax a scale of its own, in a CPU partition, where the NPU's 1/256 is too coarse.

Attention that is spread over 200 tokens gives each about one step.
"""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from neutronkit import _core
from neutronkit._fx.nodes import arguments, is_float, is_static, tensor_of
from neutronkit._fx.origins import Need, keep_in_float, need_of
from neutronkit._operators.entry import feeds_weights
from neutronkit._quantize.meaning.averages import OWN_SCALE
from neutronkit._quantize.meaning.glance import Evidence, Glance

aten = torch.ops.aten

_LARGEST_ROUNDING_ERROR, _LARGEST_ERROR_OF_A_RESULT = 0.05, 0.015


def refine_probabilities(model: GraphModule, evidence: Evidence, target: str) -> None:
    softmaxes = [
        node
        for node in model.graph.nodes
        if node.target in (aten.softmax.int, aten._softmax.default)
        if is_float(node) and is_static(node)
    ]
    for node in softmaxes:
        if need_of(node) is None:
            _check_limits(node, target)
    inner = [node for node in softmaxes if need_of(node) is None and feeds_weights(node)]
    for node in evidence.decide("too fine", model, inner, _rounding_error, _is_too_fine):
        reason = "its probabilities are too small for the NPU's steps of 1/256"
        keep_in_float(node, reason, need=Need.CPU)
    on_cpu = [node for node in softmaxes if need_of(node) is Need.CPU]
    # A calibrated range cuts off a probability that is larger than any seen, and users read these.
    last = [node for node in on_cpu if not feeds_weights(node)]
    coarse = evidence.decide("coarse", model, last, _rounding_error, _is_coarse)
    for node in set(on_cpu).difference(coarse):
        node.meta[OWN_SCALE] = True


def _is_too_fine(node: Node, seen: Mapping[Node, Glance]) -> bool:
    return bool(seen[node].measures.median() > _LARGEST_ROUNDING_ERROR)


def _is_coarse(node: Node, seen: Mapping[Node, Glance]) -> bool:
    return bool(seen[node].measures.median() <= _LARGEST_ERROR_OF_A_RESULT)


def _check_limits(softmax: Node, target: str) -> None:
    graph = _core.Graph(target)
    try:
        graph.softmax(graph.input("", tensor_of(softmax).shape, (1, 0)), arguments(softmax)[1])
    except _core.Refusal as refusal:
        keep_in_float(softmax, refusal.args[0], refusal.args[1], Need.CPU)


def _rounding_error(_: Node, value: Tensor) -> Tensor:
    error: Tensor = ((value * 256).round() / 256 - value).norm() / value.norm()
    return error
