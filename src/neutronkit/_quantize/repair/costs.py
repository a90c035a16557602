"""Estimates the time that a run gains when some activations are wider than int8."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import Node

from neutronkit import _core
from neutronkit._base import timing
from neutronkit._fx.nodes import is_tensor, result_of
from neutronkit._fx.origins import fusion_of, operator_name
from neutronkit._operators.entry import Rule, entry_of
from neutronkit._quantize.repair.levelling import is_levelling, levelled_layers
from neutronkit._quantize.repair.network import Network, WeightedLayer, shape_of
from neutronkit._quantize.repair.plan import Plan

_BY_NAME = {
    **dict.fromkeys(("add", "sub", "rsub", "maximum", "minimum", "where"), "add"),
    **dict.fromkeys(("mul", "div", "prelu"), "mul"),
    **dict.fromkeys(("mean", "sum", "amax", "amin", "max", "min"), "reduce"),
}
_BY_PART_OF_NAME = {"pool": "pool", "upsample": "pool", "softmax": "softmax", "norm": "norm"}
_PRODUCTS = ("conv", "depthwise", "linear", "matmul")
_IN_INTEGERS_ONLY = ("pool", "reduce")
_OF_AN_ADAPTER = ["mul", "convert"]
_BEFORE_LEVELLED = ["convert", "mul", "mul", "reduce", "mul", "convert"]
_AFTER_LEVELLED = ["convert", "mul", "add", "convert"]


class Costs:
    """An operator leaves the NPU as soon as one of its tensors is wide."""

    def __init__(self, network: Network, target: _core.Target) -> None:
        self._network, self._target = network, target
        self.operators = {
            observer: dict.fromkeys(each for node in nodes for each in self._around(node))
            for observer, nodes in network.sharing.items()
            if network.varying.issuperset(nodes)
        }
        self._added = {op: self._widening(op) for ops in self.operators.values() for op in ops}
        self._levelling = self.of_levelling(levelled_layers(network))

    def added_seconds(self, observers: Collection[Any], paid: Collection[Node] = ()) -> float:
        """The operators in `paid` are wide already."""
        operators = {op: None for each in observers for op in self.operators[each]}
        elements = sum(shape_of(self._network.sharing[each][0]).numel() for each in observers)
        storing = timing.cpu_seconds(self._target, elements)
        return storing + math.fsum(self._added[op] for op in operators if op not in paid)

    def of_plan(self, plan: Plan) -> float:
        """An adapter takes along the operators on its side of the activation."""
        paid = {op for each in plan.wide for op in self.operators[each]}
        beside = {op for x in plan.adapters for op in self._around(x) if not is_product(op)}
        adapting = math.fsum(self._added[op] for op in beside - paid)
        adapters = self._in_float((x, _OF_AN_ADAPTER) for x in plan.adapters)
        return self.added_seconds(plan.wide) + adapting + self._levelling + adapters

    def of_levelling(self, layers: Collection[WeightedLayer]) -> float:
        """Layers with the same input share the work before them."""
        steps = [(x, _BEFORE_LEVELLED) for x in dict.fromkeys(layer.x for layer in layers)]
        steps += [(layer.node, _AFTER_LEVELLED) for layer in layers]
        return self._in_float(steps)

    def _in_float(self, steps: Iterable[tuple[Node, Sequence[str]]]) -> float:
        """The time of these kinds of operator, each on a tensor of its node's size."""
        instructions = sum(
            _core.layer_instructions(kind, 32, 0, shape_of(x).numel())
            for x, kinds in steps
            for kind in kinds
        )
        return timing.cpu_seconds(self._target, instructions)

    def layers_off_the_npu(self, plan: Plan) -> dict[str, float]:
        """By the name of each one's node, the time that this adds."""
        left = {op for each in plan.wide for op in self.operators[each]}
        return {node.name: self._added[node] for node in self._network.layers if node in left}

    def takes_float(self, observer: Any) -> bool:
        """Products read only integers. Inputs stay integers too."""
        nodes = self._network.sharing[observer]
        readers = (user for node in nodes for user in node.users)
        return (
            all(node.all_input_nodes[0].op != "placeholder" for node in nodes)
            and not any(_kind(op) in _IN_INTEGERS_ONLY for op in self.operators[observer])
            and not any(map(is_product, readers))
        )

    def _around(self, activation: Node) -> Iterator[Node]:
        """The operator that makes it, without any clamp that is fused, and those that read it."""
        network, maker = self._network, activation.all_input_nodes[0]
        while len(before := [x for x in maker.all_input_nodes if x in network.varying]) == 1:
            if before[0].op != "call_function" or len(before[0].users) > 1:
                break
            maker = before[0]
        for node in (maker, *activation.users):
            if node.op == "call_function" and node not in network.writes:
                yield node

    def _widening(self, node: Node) -> float:
        result, kind, target = result_of(node), _kind(node), self._target
        if result is None or not is_tensor(result) or is_levelling(node):
            return 0
        elements, read = (shape_of(x).numel() for x in (result, node.all_input_nodes[0]))
        macs, work = 0, _core.elementwise_work(target, read)
        if layer := self._network.layers.get(node):
            macs, rows = elements * layer.shape[1:].numel(), layer.shape[0]
            kind = "depthwise" if layer.groups > 1 and layer.shape[1] == 1 else kind
            sizes = elements / rows, layer.shape[2:].numel(), layer.input_channels, rows
            work = _core.convolution_work(target, *sizes, layer.groups)
        elif kind in _PRODUCTS:
            other = shape_of(node.all_input_nodes[:2][-1])
            depth = shape_of(node.all_input_nodes[0])[-1]
            macs = elements * depth if kind == "matmul" else read * other[1:].numel()
            work = _core.convolution_work(target, macs / depth**2, 1, depth, depth)
        counted = max(elements, read) if kind in _IN_INTEGERS_ONLY else elements
        narrow, wide = (
            timing.cpu_seconds(target, _core.layer_instructions(kind, bits, macs, counted))
            for bits in (8, 16)
        )
        is_on_npu = entry_of(node, lowered=False) or fusion_of(node)
        return max(0, wide - (timing.npu_seconds(target, work) if is_on_npu else narrow))


def is_product(node: Node) -> bool:
    return node.op == "call_function" and _kind(node) in _PRODUCTS


def _kind(node: Node) -> str:
    """As `_core.layer_instructions` has them."""
    entry, name = entry_of(node, lowered=False, on_cpu=True), operator_name(node)
    if entry and entry.rule is Rule.ZERO_CENTRED_INPUTS:
        return "matmul"
    if entry and entry.multiplies:
        return "linear" if node.target is torch.ops.aten.linear.default else "conv"
    by_part = (kind for part, kind in _BY_PART_OF_NAME.items() if part in name)
    moves = entry and entry.rule in (Rule.MOVES, Rule.CLAMPS)
    return _BY_NAME.get(name) or next(by_part, "move" if moves else "function")
