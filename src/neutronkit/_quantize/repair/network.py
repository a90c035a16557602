"""A graph with observers, as repair sees it: run on many samples at once, a node at a time."""

import copy
import functools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node, map_arg

from neutronkit._fx import graphs
from neutronkit._fx.nodes import arguments, is_elementwise, is_float, is_tensor, tensor_of
from neutronkit._operators.entry import Rule, entry_of, only_moves
from neutronkit._operators.loops import nodes_of_loops
from neutronkit._quantize.observers import ActivationObserver, WithLeastScale

aten = torch.ops.aten

# For each input and each tensor of state, the values of several samples along a new first axis.
Batch = Mapping[Node, Tensor]
# Takes a node and its value in each batch, and returns the values to go on with.
Visit = Callable[[Node, list[Any]], list[Any]]

_2D = (aten.conv2d.default, aten.conv2d.padding)
_WEIGHTED = (aten.linear.default, aten.conv1d.default, aten.conv1d.padding, *_2D)
_NEED_STRIDES = (aten.view.default, aten.as_strided.default)
_RANK_OF_IMAGE_BATCHES = 5


@dataclass(frozen=True, eq=False)
class WeightedLayer:
    """A convolution or a linear layer. Its operands are the nodes of their observers."""

    node: Node
    x: Node
    weights: Node
    bias: Node | None
    groups: int
    shape: torch.Size  # Of the weights.

    @property
    def is_linear(self) -> bool:
        return self.node.target is aten.linear.default

    @property
    def axis(self) -> int:
        """Of the channels in its input and its result, from the end."""
        return 1 - len(self.shape)

    @property
    def input_channels(self) -> int:
        return self.groups * self.shape[1]

    def by_channel(self, weights: Tensor) -> Tensor:
        """As [group, output channel, input channel, tap]."""
        return weights.reshape(self.groups, -1, self.shape[1], self.shape[2:].numel())

    def channel_means(self, results: Tensor) -> Tensor:
        """With a row for each sample."""
        x = results.movedim(self.axis, -1)
        return x.reshape(len(x), -1, x.shape[-1]).mean(1)


class Network:
    """An activation is the node of an observer whose tensor depends on the inputs."""

    def __init__(self, prepared: GraphModule) -> None:
        self.module = prepared
        self.varying = graphs.varying_nodes(prepared)
        self.observers: dict[Node, Any] = {
            node: prepared.get_submodule(str(node.target))
            for node in prepared.graph.find_nodes(op="call_module")
        }
        self.sharing: defaultdict[Any, list[Node]] = defaultdict(list)  # By int8 observer.
        for node, observer in self.observers.items():
            if observer.dtype == torch.int8 and not observer.is_dynamic:
                self.sharing[observer].append(node)
        self.activations = [
            node
            for node, observer in self.observers.items()
            if node in self.varying and observer in self.sharing
        ]
        layers = (self._layer(node) for node in prepared.graph.nodes if node.target in _WEIGHTED)
        self.layers = {layer.node: layer for layer in layers if layer}
        self.writes = graphs.writes_of_state(prepared)
        self.outputs = graphs.last_real_values(prepared, with_state=False)
        self.ends = graphs.last_real_values(prepared, with_state=True)

        # Weights come just before their layer, so that its input is known by then.
        late = {
            layer.weights
            for layer in self.layers.values()
            if layer.node is min(layer.weights.users)
        }
        self.nodes: list[Node] = []
        for node in prepared.graph.nodes:
            self.nodes += [
                x for x in node.all_input_nodes if x in late and x not in self.nodes[-1:]
            ]
            late.difference_update(node.all_input_nodes)
            self.nodes += [node] * (node not in late)
        self._last_read_by = defaultdict(list)
        for x, reader in {x: n for n in self.nodes for x in n.all_input_nodes}.items():
            self._last_read_by[reader].append(x)

    @classmethod
    def of_copy(cls, prepared: GraphModule) -> "Network":
        """The copy has a graph of its own, and the same observers and constants."""
        return cls(GraphModule(prepared, copy.deepcopy(prepared.graph)))

    def run(self, batches: Sequence[Batch], visit: Visit) -> None:
        """An observer hands its input on, and state is not written: that is left to `visit`."""
        self._run(self.nodes[:-1], batches, visit, {}, ())

    def run_ahead(self, batch: Batch, visit: Visit) -> dict[Node, Any]:
        """Runs what does not depend on state, and returns what the rest reads of that."""
        values: dict[Node, list[Any]] = {}
        read = {x for node in self.after_state for x in node.all_input_nodes}
        ahead = [node for node in self.nodes[:-1] if node not in self.after_state]
        self._run(ahead, [batch], visit, values, read)
        return {node: value for node, (value,) in values.items() if node in read}

    def run_rest(self, batch: Batch, visit: Visit, ahead: Mapping[Node, Any]) -> None:
        self._run(self.after_state, [batch], visit, {x: [y] for x, y in ahead.items()}, ())

    @functools.cached_property
    def after_state(self) -> dict[Node, None]:
        """State, and the nodes that depend on it, in order."""
        after = graphs.downstream((x for x in self.varying if x.op == "get_attr"), self.nodes[:-1])
        return dict.fromkeys(node for node in self.nodes if node in after)

    def _run(
        self,
        nodes: Iterable[Node],
        batches: Sequence[Batch],
        visit: Visit,
        values: dict[Node, list[Any]],
        kept: Collection[Node],
    ) -> None:
        for node in nodes:
            if node in batches[0]:
                results = [batch[node] for batch in batches]
            elif node.op == "get_attr":
                results = [self.constant(node)]
            elif node in self.observers or node in self.writes:
                results = values[node.all_input_nodes[-1]]
            else:
                count = len(batches) if node in self.varying else 1
                results = [self._call(node, values, index) for index in range(count)]
            values[node] = visit(node, results)
            for x in self._last_read_by[node]:
                if x not in kept:
                    del values[x]

    def constant(self, node: Node) -> Tensor:
        """The stored tensor that a node reads, or that an observer is given."""
        value: Tensor = graphs.attribute(self.module, graphs.behind_observers(node).target)
        return value.detach()

    @functools.cached_property
    def free_ranges(self) -> dict[Any, list[Node]]:
        """As `sharing`, for the ranges that nothing prescribes. Those of inputs stay too.

        So do those in an open loop, where one step's errors do not reach the next.
        """
        looped = set(nodes_of_loops(self.module))
        return {
            observer: nodes
            for observer, nodes in self.sharing.items()
            if isinstance(observer, ActivationObserver)
            and self.varying.issuperset(nodes)
            and not any(node.all_input_nodes[0].op == "placeholder" for node in nodes)
            and not any(node.all_input_nodes[0] in looped for node in nodes)
        }

    @functools.cached_property
    def sole_readers(self) -> dict[Node, WeightedLayer]:
        """By their weights, the layers that share them with no other."""
        uses = Counter(layer.weights for layer in self.layers.values())
        return {x.weights: x for x in self.layers.values() if uses[x.weights] == 1}

    def inherits_range(self, activation: Node) -> bool:
        """Whether the operator before it was given values in the same range."""
        operands = activation.all_input_nodes[0].all_input_nodes
        return any(self.observers.get(x) is self.observers[activation] for x in operands)

    def reading_layers(self, activation: Node) -> list[WeightedLayer]:
        """None if anything else reads it too."""
        readers = [self.layers[user] for user in activation.users if user in self.layers]
        return readers if len(readers) == len(activation.users) else []

    def rounds(self, activation: Node) -> bool:
        """Whether it sees any value that is not on its grid already."""
        source = activation.all_input_nodes[0]
        selects = only_moves(source) or "max" in str(source.target)
        return not (selects and self.inherits_range(activation))

    def _call(self, node: Node, values: Mapping[Node, list[Any]], index: int) -> Any:
        varying = [x for x in node.all_input_nodes if x in self.varying]

        def call(*given: Any) -> Any:
            known = dict(zip(varying, given, strict=True))
            args, kwargs = map_arg(
                (node.args, node.kwargs), lambda x: known[x] if x in known else values[x][0]
            )
            return node.target(*args, **kwargs)  # type: ignore[operator]

        given = [values[x][index] for x in varying]
        if not varying or node.target is operator.getitem:
            return call(*given)
        if node.meta.get("val") is None:  # An assertion.
            return None
        if node in self.layers and node.target in _2D and given[0].ndim == _RANK_OF_IMAGE_BATCHES:
            images = given[0].flatten(0, 1).contiguous(memory_format=torch.channels_last)
            return call(images).unflatten(0, given[0].shape[:2])  # Twice as quick as vmap.
        if node in self._batch_as_they_are:
            return call(*given)
        if node.target in _NEED_STRIDES:
            given = [x.contiguous() for x in given]
        if is_tensor(node) and all(isinstance(x, Tensor) and len(x) == 1 for x in given):
            return call(*(x[0] for x in given))[None]
        if len(given) == 1 and only_moves(node) and not torch.is_grad_enabled():
            x, first = given[0], call(given[0][0])
            if is_tensor(node) and first.untyped_storage() is x.untyped_storage():  # A view.
                shape, strides = (len(x), *first.shape), (x.stride(0), *first.stride())
                return x.as_strided(shape, strides, first.storage_offset())
        return torch.vmap(call)(*given)

    @functools.cached_property
    def _batch_as_they_are(self) -> set[Node]:
        """The operators that take one more axis in front, and so are spared the time of vmap."""

        def ranks(node: Node) -> set[int]:
            operands = [node, *(x for x in node.all_input_nodes if x in self.varying)]
            return {len(shape_of(x)) if is_real(x) else 0 for x in operands}

        linear = (node for node, layer in self.layers.items() if layer.is_linear)
        elementwise = filter(is_elementwise, self.varying)
        return {*linear, *(x for x in elementwise if len(each := ranks(x)) == 1 and min(each))}

    def _layer(self, node: Node) -> WeightedLayer | None:
        x, weights, bias, *rest = arguments(node)
        stored = [graphs.behind_observers(each) for each in (weights, bias) if each]
        is_ours = isinstance(self.observers.get(weights), WithLeastScale)
        if not is_ours or x not in self.varying or any(s.op != "get_attr" for s in stored):
            return None
        return WeightedLayer(node, x, weights, bias, rest[-1] if rest else 1, shape_of(weights))


def shape_of(node: Node) -> torch.Size:
    return tensor_of(graphs.behind_observers(node)).shape


def is_real(node: Node) -> bool:
    return is_float(graphs.behind_observers(node))


def unclamped(activation: Node) -> tuple[Node, float, float]:
    """What it would see without a ReLU or a clamp just before it, and the bounds of that."""
    node, low, high = activation.all_input_nodes[0], -math.inf, math.inf
    while (entry := entry_of(node, lowered=False)) and entry.rule is Rule.CLAMPS:
        given: list[Any] = [*arguments(node), 0, None]
        node, least, most = given[:3]
        low, high = (
            max(low, low if least is None else least),
            min(high, high if most is None else most),
        )
    return node, low, high
