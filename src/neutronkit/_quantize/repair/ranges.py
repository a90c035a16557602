"""Chooses each activation's range by the effect of its rounding and clipping on the outputs.

The calibrated range has the least error in the tensor itself. But large values are often those
that matter most, and what an activation function flattens, such as all below -3 for hardswish, does
not matter at all. So each value counts with the outputs' gradient.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from neutronkit._fx.origins import fusion_of, operator_name
from neutronkit._quantize.repair.gradients import sample_gradients
from neutronkit._quantize.repair.network import Batch, unclamped
from neutronkit._quantize.repair.plan import Grid, Plan
from neutronkit._quantize.repair.survey import Survey

_BINS = 512
_MOST_GROWTH = 0.5
_ROOM = 1.2
# In an exponential tail the gradient says nothing of what a long way of clipping would do. So the
# input of such a function keeps this much of its range.
_TAILS = {
    **dict.fromkeys(("softmax", "_softmax", "log_softmax", "_log_softmax", "exp"), (-math.inf, 0)),
    "sigmoid": (-7.0, 7.0),
    "tanh": (-3.5, 3.5),
    "gelu": (-4.0, 0),
}
_TAILS_OF_A_TABLE = (-7.0, 7.0)


def unclipped(plan: Plan, observers: Iterable[Any]) -> Plan:
    return plan.changed(grids={each: Grid.covering(each, *_extremes(each)) for each in observers})


def with_room(plan: Plan, observers: Sequence[Any]) -> Plan:
    """For somewhat larger values than any that were seen."""
    plan = unclipped(plan, observers)
    return plan.changed(grids={each: grown(plan, each, _ROOM) for each in observers})


def grown(plan: Plan, observer: Any, growth: float) -> Grid:
    """No further than a clamp before it allows."""
    (least, most), (low, high) = _clamps(plan, observer), plan.grids[observer].bounds
    return Grid.covering(observer, max(least, low * growth), min(most, high * growth))


def noise_of_range(plan: Plan, survey: Survey, observer: Any) -> float:
    nodes = plan.network.sharing[observer]
    return sum(float(survey.noise_of_activation(plan, node).sum()) for node in nodes)


def noisiest(plan: Plan, survey: Survey, observers: Iterable[Any]) -> list[Any]:
    """Those that cause any noise, the noisiest first."""
    noise = {each: noise_of_range(plan, survey, each) for each in observers}
    return sorted(filter(noise.get, noise), key=noise.__getitem__, reverse=True)


class Effects:
    """Histograms of gradients over the values of some observers' tensors."""

    def __init__(self, plan: Plan, observers: Sequence[Any], batches: Sequence[Batch]) -> None:
        self._plan = plan
        self._squares: defaultdict[Any, Tensor] = defaultdict(lambda: torch.zeros(_BINS))
        self._sums: defaultdict[Any, list[Tensor]] = defaultdict(
            list
        )  # With a row for each sample.
        network = plan.network
        nodes = {
            node for each in observers for node in network.sharing[each] if network.rounds(node)
        }
        if nodes:
            sample_gradients(network, batches, nodes, self._take)

    def choose(self, wariness: float) -> Plan:
        """`wariness` is the share of samples that is taken to be larger than those seen."""
        grids = {each: self._best(each, wariness) for each in self._sums}
        return self._plan.changed(grids=grids)

    def _take(self, node: Node, x: Tensor, gradient: Tensor) -> None:
        observer, factors = self._plan.network.observers[node], self._plan.factors.get(node, 1.0)
        low, high = _extremes(observer)
        bins = (x * factors).sub_(low).mul_(_BINS / (high - low or 1)).clamp_(0, _BINS - 1)
        weights = (gradient * (x != 0)).div_(factors).nan_to_num_(0, 0, 0)
        bins, weights = bins.long().reshape(len(x), -1), weights.reshape(len(x), -1)
        empty = torch.zeros(len(x), _BINS)
        self._sums[observer].append(empty.scatter_add(1, bins, weights))
        self._squares[observer] += empty.scatter_add(1, bins, weights.square_()).sum(0)

    def _best(self, observer: Any, wariness: float) -> Grid:
        squares, sums = self._squares[observer].double(), torch.cat(self._sums[observer]).double()
        low, high = _extremes(observer)
        centres = low + (high - low) * (torch.arange(_BINS).double() + 0.5) / _BINS
        growth = [_growth(torch.where(sums != 0, sign * centres, 0).amax(1)) for sign in (-1, 1)]
        least, most = _clamps(self._plan, observer)
        least, most = max(low * growth[0], least), min(high * growth[1], most)
        larger = (centres * torch.where(centres < 0, growth[0], growth[1])).clamp(least, most)

        def clipping(bounds: Tensor, sign: int) -> Tensor:
            """Errors of one sign may add up, and not only their squares."""
            costs = torch.zeros_like(bounds)
            for values, share in ((centres, 1), (larger, wariness)):
                errors = (sign * (values - bounds[:, None])).clamp(min=0)
                costs += share * (errors.square() @ squares).maximum(
                    (errors @ sums.T).square().sum(1)
                )
            return costs

        tails = [(0, 0), *self._tails(observer)]
        kept = max(low, min(tail[0] for tail in tails)), min(high, max(tail[1] for tail in tails))
        lows, highs = (
            torch.linspace(*ends, _BINS // 2).double()
            for ends in ((least, kept[0]), (most, kept[1]))
        )
        if observer.qscheme == torch.per_tensor_symmetric:
            spans = 2 * torch.maximum(-lows[:, None], highs)
        else:
            spans = highs - lows[:, None]
        rounding = squares.sum() * (spans / 255).square() / 12
        best = int((clipping(lows, -1)[:, None] + clipping(highs, 1) + rounding).argmin())
        return Grid.covering(
            observer, float(lows[best // len(highs)]), float(highs[best % len(highs)])
        )

    def _tails(self, observer: Any) -> Iterator[tuple[float, float]]:
        for node in self._plan.network.sharing[observer]:
            for reader in node.users:
                kind = fusion_of(reader)[:1]
                name = "softmax" if kind == ("mask",) else operator_name(reader)
                yield _TAILS.get(name, _TAILS_OF_A_TABLE if kind else (0, 0))


def _extremes(observer: Any) -> tuple[float, float]:
    return min(0.0, float(observer.min_val)), max(0.0, float(observer.max_val))


def _clamps(plan: Plan, observer: Any) -> tuple[float, float]:
    """The bounds that its values keep to, whatever the data."""
    network, (low, high) = plan.network, _extremes(observer)
    clamps = [unclamped(n) for n in network.sharing[observer] if not network.inherits_range(n)]
    return min((x[1] for x in clamps), default=low), max((x[2] for x in clamps), default=high)


def _growth(extremes: Tensor) -> float:
    """Where samples differ in their largest values, others will have larger ones."""
    spread = float(extremes.std(correction=0) / extremes.mean()) if extremes.any() else 0
    return 1 + min(_MOST_GROWTH, 1.5 * spread)
