"""Measures a plan: how far its outputs are from the float model's."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from neutronkit._quantize.repair.network import Batch, Network, Visit
from neutronkit._quantize.repair.plan import Plan
from neutronkit._quantize.repair.samples import LONGEST_CLIP, count_of, joined


class Judge:
    def __init__(self, network: Network, runs: Sequence[Sequence[Batch]]) -> None:
        """Each run is a list of steps. State passes from one step to the next."""
        self._runs = runs
        self._expected = self._outputs(Plan(network))

    def errors(self, plan: Plan) -> list[float]:
        """For each output, the RMS error as a share of the RMS."""
        pairs = zip(self._outputs(plan), self._expected, strict=True)
        return [self._error(a, b) for a, b in pairs]

    def _error(self, found: list[Tensor], expected: list[Tensor]) -> float:
        """Each has a tensor for each run."""
        a, b = torch.cat(found), torch.cat(expected)
        return float((a - b).norm() / b.norm()) if b.any() else 0.0

    def _outputs(self, plan: Plan) -> list[list[Tensor]]:
        return [
            list(each) for each in zip(*(_outputs_of_run(plan, x) for x in self._runs), strict=True)
        ]


class JudgeOfStreams(Judge):
    """For streams of one length, side by side. The worst half of any of them counts."""

    def _error(self, found: list[Tensor], expected: list[Tensor]) -> float:
        steps = len(self._runs[0])
        a, b = (
            torch.cat([x.reshape(steps, -1, x.shape[1]) for x in runs], 1)
            for runs in (found, expected)
        )
        worst = max(float(half.mean((0, 2)).max()) for half in (a - b).square().chunk(2))
        return float((worst / b.square().mean()).sqrt()) if b.any() else 0.0


def observe_streams(network: Network, runs: Sequence[Sequence[Batch]]) -> None:
    """Played from another place, a stream takes the state to values that no observer has seen."""
    extremes: dict[Node, list[Tensor]] = {
        node: [] for node in network.activations if node in network.after_state
    }

    def take(node: Node, value: Tensor) -> Tensor:
        if node in extremes:
            extremes[node] += value.aminmax()
        return value

    for steps in runs:
        _play(network, steps, take)
    for node, values in extremes.items():
        seen = torch.stack(values).nan_to_num(0, 0, 0)
        network.observers[node](torch.stack(seen.aminmax()))


def _outputs_of_run(plan: Plan, steps: Sequence[Batch]) -> list[Tensor]:
    """Each has a row for each sample of each step."""
    network = plan.network
    results: dict[Node, list[Tensor]] = {node: [] for node in network.outputs}

    def take(node: Node, exact: Tensor) -> Tensor:
        value = plan.rounded(node, exact)
        if node in results and node in network.varying:
            results[node].append(value.reshape(len(value), -1))
        return value

    _play(network, steps, take)
    constant = [torch.zeros(count_of(steps), 1)]
    return [torch.cat(x or constant).nan_to_num(0, 0, 0).double() for x in results.values()]


def _play(network: Network, steps: Sequence[Batch], take: Callable[[Node, Any], Any]) -> None:
    """`take` gets each node's value, and returns the one to go on with."""
    state: dict[Node, Tensor] = {}

    def visit(node: Node, values: list[Any]) -> list[Any]:
        value = take(node, values[0])
        if node in network.writes and node.all_input_nodes[0] in step:
            old = step[node.all_input_nodes[0]]
            state[node.all_input_nodes[0]] = value if value.shape == old.shape else old
        return [value]

    for step, ahead in _with_results_ahead(network, steps, visit):
        going_on = {node: x[: len(step[node])] for node, x in state.items()}
        network.run_rest({**step, **going_on}, visit, ahead)


def _with_results_ahead(
    network: Network, steps: Sequence[Batch], visit: Visit
) -> Iterator[tuple[Batch, dict[Node, Any]]]:
    """What does not depend on state is computed for many steps at once."""
    for start in range(0, len(steps), LONGEST_CLIP):
        clip = steps[start : start + LONGEST_CLIP]
        ahead = network.run_ahead(joined(clip), visit)
        sizes = [count_of([step]) for step in clip]
        parts = {node: x.split(sizes) for node, x in ahead.items() if node in network.varying}
        for index, step in enumerate(clip):
            yield step, ahead | {node: each[index] for node, each in parts.items()}
