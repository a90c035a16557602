"""Finds the tensors whose errors outlive a run, in a network with state."""

import itertools
from collections.abc import Iterator
from typing import Any

from torch.fx import Node

from neutronkit._fx import graphs
from neutronkit._operators.entry import only_moves
from neutronkit._quantize.repair.costs import is_product
from neutronkit._quantize.repair.levelling import levelled_layers
from neutronkit._quantize.repair.network import Network


def from_state_to_state(network: Network) -> set[Node]:
    return _before_state(network).intersection(network.after_state)


def accumulating(network: Network) -> Iterator[Node]:
    """What leads from a state to its own next value past no product, as an LSTM's cell does.

    Rounding would lose a slow change there altogether, and no range is sure to hold.
    """
    others = list(itertools.filterfalse(is_product, network.after_state))
    for write in network.writes:
        after = graphs.downstream([graphs.behind_observers(write.all_input_nodes[0])], others)
        on_the_way = [node for node in others if node in after]
        yield from after & graphs.upstream(write.all_input_nodes[1:], on_the_way)


def remembered(network: Network) -> list[Any]:
    """The observers of what feeds a recurrence, where one clipped value can spoil many runs.

    The gradients of a single run do not show that. A buffer that only shifts is no recurrence,
    and a levelled layer's input is never clipped.
    """
    looped = from_state_to_state(network) - network.writes
    if all(node.op != "call_function" or only_moves(node) for node in looped):
        return []
    feeding = _before_state(network).difference(layer.x for layer in levelled_layers(network))
    return [each for each, nodes in network.free_ranges.items() if not feeding.isdisjoint(nodes)]


def _before_state(network: Network) -> set[Node]:
    return graphs.upstream(network.writes, network.nodes)
