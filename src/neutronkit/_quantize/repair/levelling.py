"""Keeps a layer on the NPU although its input is loud in some runs and quiet in others.

A layer is linear apart from its bias. So the CPU divides its input by the largest value there, and
multiplies its result by the same. The NPU then sees the whole of int8 in every run, and in every
row of a linear layer. Factors even out the input's channels first, and the weights undo them.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from neutronkit._fx import graphs
from neutronkit._fx.nodes import arguments, emit
from neutronkit._fx.origins import keep_in_float, rename_origin
from neutronkit._quantize.floors import lower_floors
from neutronkit._quantize.observers import ActivationObserver
from neutronkit._quantize.repair.equalize import STEPS_OF_AN_OCTAVE
from neutronkit._quantize.repair.network import Batch, Network, WeightedLayer, unclamped
from neutronkit._quantize.specs import USUAL_LEAST_SCALE

aten = torch.ops.aten

# By the name of a layer's node: the logarithm of the factor of each input channel.
Levels = dict[str, tuple[int, ...]]

_LEVELLING = "neutronkit_levelling"  # A key of a node's meta.
_MOST_STEPS = 5 * STEPS_OF_AN_OCTAVE
_LEAST_POWER = 2**-8  # Of the median. A silent channel that wakes must not drown the others.
_LEAST_LEVEL = 1e-20  # Silence is divided too.
_TINY = 1e-30


def can_level(network: Network, layer: WeightedLayer) -> bool:
    results = (x for x in network.activations if unclamped(x)[0] is layer.node)
    return layer.weights in network.sole_readers and any(results)


def is_levelling(node: Node) -> bool:
    """Whether it is one of the operators in float around a levelled layer."""
    return _LEVELLING in node.meta


def levelled_layers(network: Network) -> list[WeightedLayer]:
    return [x for x in network.layers.values() if is_levelling(graphs.behind_observers(x.x))]


def choose_levels(
    network: Network, layers: Collection[WeightedLayer], batches: Sequence[Batch]
) -> Levels:
    """A channel's factor is the root of its weights' size over its own size.

    Rounding the input and rounding the weights then both do the least harm.
    """
    readers = _by_input(layers)
    powers: dict[tuple[Node, int], Tensor] = defaultdict(lambda: torch.zeros(1))

    def visit(node: Node, values: list[Any]) -> list[Any]:
        for key, (layer, *_) in readers.items():
            if layer.x is node:
                powers[key] = powers[key] + layer.channel_means(values[0].square()).sum(0)
        return values

    for batch in batches:
        network.run([batch], visit)
    levels: Levels = {}
    for key, group in readers.items():
        each = [x.by_channel(network.constant(x.weights)).square().sum((1, 3)) for x in group]
        weights = torch.stack([x.flatten() for x in each]).sum(0)
        power = powers[key] + _TINY
        power = power.maximum(_LEAST_POWER * power.where(powers[key] > 0, power.max()).median())
        steps = ((weights + _TINY).log2() - power.log2()) * STEPS_OF_AN_OCTAVE / 4
        steps = (steps - steps.median()).round().clamp(-_MOST_STEPS, _MOST_STEPS)
        levels |= {layer.node.name: tuple(steps.int().tolist()) for layer in group}
    return levels


def fits(network: Network, levels: Levels) -> bool:
    """Whether the levels may be of this network."""
    channels = {x.node.name: x.input_channels for x in network.sole_readers.values()}
    return all(channels.get(name) == len(steps) for name, steps in levels.items())


def levelled(network: Network, levels: Levels) -> Network:
    """A copy with the same observers, and new ones around those layers, which have seen nothing."""
    copied = Network.of_copy(network.module)
    layers = [layer for node, layer in copied.layers.items() if node.name in levels]
    for group in _by_input(layers).values():
        factors = torch.exp2(torch.tensor(levels[group[0].node.name]) / STEPS_OF_AN_OCTAVE)
        x, level = _divide(copied, group[0], factors)
        for layer in group:
            _multiply(copied, layer, x, level, factors)
    copied.module.graph.eliminate_dead_code()
    copied.module.recompile()
    return Network(copied.module)


def observe(network: Network, before: Network, batches: Sequence[Batch]) -> None:
    """Shows the samples to the observers that `before` did not have."""
    new = set(network.observers.values()).difference(before.observers.values())

    def visit(node: Node, values: list[Any]) -> list[Any]:
        if network.observers.get(node) in new:
            network.observers[node](values[0].contiguous())
        return values

    for batch in batches:
        network.run([batch], visit)
    lower_floors(network.module)


def _by_input(layers: Collection[WeightedLayer]) -> dict[tuple[Node, int], list[WeightedLayer]]:
    groups = defaultdict(list)
    for layer in sorted(layers, key=lambda layer: layer.node):
        groups[layer.x, layer.axis].append(layer)
    return groups


def _divide(network: Network, layer: WeightedLayer, factors: Tensor) -> tuple[Node, Node]:
    """Returns the observer of the quotient, and the divisor."""
    module, node = network.module, layer.node
    with module.graph.inserting_before(node):
        x = evened = _in_float(node, aten.mul.Tensor, layer.x, _along(layer, module, factors))
        if unclamped(layer.x)[1] < 0:
            x = _in_float(node, aten.abs.default, x)
        largest = _in_float(node, aten.amax.default, x, list(range(layer.axis, 0)), True)
        level = _in_float(node, aten.clamp.default, largest, _LEAST_LEVEL)
        return _observed(module, _in_float(node, aten.div.Tensor, evened, level)), level


def _multiply(
    network: Network, layer: WeightedLayer, x: Node, level: Node, factors: Tensor
) -> None:
    module, node, readers = network.module, layer.node, list(layer.node.users)
    weights = layer.by_channel(network.constant(layer.weights))
    weights = (weights / factors.reshape(layer.groups, 1, -1, 1)).reshape(layer.shape)
    observer = copy.deepcopy(network.observers[layer.weights])
    observer.least_scale, observer.seen = torch.zeros_like(observer.least_scale), None
    with module.graph.inserting_before(node):
        stored = graphs.add_constant(module, node, f"{node.name}_levelled", weights)
        observed = _observed(module, stored, observer)
    node.args, node.kwargs = (x, observed, None, *arguments(node)[3:]), {}
    with module.graph.inserting_before(node.next):
        result = _in_float(node, aten.mul.Tensor, _observed(module, node), level)
        if layer.bias:
            bias = _along(layer, module, network.constant(layer.bias))
            result = _in_float(node, aten.add.Tensor, result, bias)
    for reader in readers:
        reader.replace_input_with(node, result)


def _along(layer: WeightedLayer, module: GraphModule, values: Tensor) -> Node:
    """A constant with a value for each channel."""
    values = values.reshape(-1, *[1] * (-1 - layer.axis)).clone()
    return graphs.add_constant(module, layer.node, f"{layer.node.name}_channels", values)


def _in_float(layer: Node, target: Any, *operands: Any) -> Node:
    unobserved = [graphs.behind_observers(x) if isinstance(x, Node) else x for x in operands]
    node = emit(layer, target, *unobserved)
    node.args, node.meta[_LEVELLING] = operands, True
    rename_origin(node, target.overloadpacket.__name__)
    keep_in_float(node, "it levels the layer, which keeps that on the NPU for the error goal")
    return node


def _observed(module: GraphModule, node: Node, observer: Any = None) -> Node:
    observer = observer or ActivationObserver(
        dtype=torch.int8, quant_min=-128, quant_max=127, eps=USUAL_LEAST_SCALE
    )
    return module.graph.call_module(
        graphs.place(module, f"{node.name}_observer", observer), (node,)
    )
