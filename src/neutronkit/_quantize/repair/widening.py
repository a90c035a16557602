"""Finds the activations to widen: those that meet an error goal for the least time.

They are ordered by the noise that they cause for the time that widening them would add. The
simulation then says how many are needed, and which of the dearest can be spared after all. If that
takes products off the NPU, the repair is made again with adapters, and the quicker plan wins.
"""

import bisect
import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import Tensor
from torch.fx import Node

from neutronkit._formats.record import TradePoint
from neutronkit._quantize.repair.channels import can_adapt
from neutronkit._quantize.repair.costs import Costs, is_product
from neutronkit._quantize.repair.gradients import sample_gradients
from neutronkit._quantize.repair.levelling import is_levelling, levelled_layers
from neutronkit._quantize.repair.memory import accumulating, from_state_to_state
from neutronkit._quantize.repair.network import Batch, Network, unclamped
from neutronkit._quantize.repair.plan import Grid, Plan
from neutronkit._quantize.repair.ranges import grown, noise_of_range, noisiest
from neutronkit._quantize.repair.samples import count_of
from neutronkit._quantize.repair.search import Search
from neutronkit._quantize.repair.trade import aim_for, quickest, trade_of

_NEAR_THE_LEAST = 1.1  # A goal that cannot be met is not chased beyond this.
_HEADROOM, _HEADROOM_OF_STATE = 2.0, 8.0
_HEADROOM_OF_INT8, _SHARE_FOR_HEADROOM = 1.5, 0.1  # The latter of all noise.
_SHARE_FOR_FLOAT = 0.003  # Of the squared goal: with more noise than this, int16 will not do.
_MOST_SPARED, _LEAST_SAVING = 12, 0.02
_POINTS_OF_THE_TRADE = 10


class Widening:
    def __init__(self, search: Search, costs: Costs, goal: float, *, keeps_ports: bool) -> None:
        """With `keeps_ports`, the model's inputs and outputs stay int8."""
        self._search, self._costs = search, costs
        self._goal, self._aim = goal, aim_for(goal, search.network)
        self._keeps_ports = keeps_ports
        self._error_of = functools.cache(search.worst_error)
        self._wide: dict[Any, Grid | None] = {}
        self._trials: dict[Plan, TradePoint] = {}
        self._carried: list[Any] = []

    def widened(self, plan: Plan, start: Plan | None) -> tuple[Plan, list[TradePoint]]:
        """`start` is the plan before its repair, or None if nothing may be repaired.

        Also gives the trade between error and time, whose first trial is that of the result.
        """
        if self._try(plan) > self._aim:
            order = self._ordered(plan)
            for point in range(1, _POINTS_OF_THE_TRADE):
                count = round(len(order) ** (point / _POINTS_OF_THE_TRADE))
                self._try(self._with(plan, order[:count]))
            plan = self._meeting(plan, order, self._search.refitted if start else lambda x: x)
            if start and any(map(is_product, self._operators(plan.wide))):
                plans = plan, self._with_adapters(plan, start)
                plan = plans[quickest([self._tried(each) for each in plans], self._aim)]
            roomy = self._with_headroom(plan)
            plan = roomy if self._error_of(roomy) <= max(self._aim, self._error_of(plan)) else plan
            if self._try(plan) > self._goal:
                plan = self._nearest(start)
        return plan, trade_of(self._tried(plan), self._trials.values())

    def _nearest(self, start: Plan | None) -> Plan:
        """Of all that were tried: more wide tensors, or a repair, do not always give less error."""
        if start:
            self._meeting(start, self._ordered(start), lambda plan: plan)
        trials = list(self._trials.values())
        aim = self._within_reach(min(trial.error for trial in trials))
        return list(self._trials)[quickest(trials, aim)]

    def _within_reach(self, least: float) -> float:
        """What to aim at, if no error is below `least`."""
        if least <= self._aim:
            return self._aim
        return min(_NEAR_THE_LEAST * least, self._goal if least <= self._goal else math.inf)

    def _with_headroom(self, plan: Plan) -> Plan:
        """Other data has larger values and other errors, so this takes what is next to free.

        Tensors between operators that are on the CPU anyway become wide, and ranges grow where
        coarser steps do little harm.
        """
        survey, ranges = self._search.survey, plan.network.free_ranges
        paid = self._operators(plan.wide).union(filter(is_levelling, plan.network.nodes))
        free = [x for x in self._wide if x not in plan.wide and self._operators([x]) <= paid]
        plan = self._with(plan, [*plan.wide, *free])
        spare, grids = _SHARE_FOR_HEADROOM * survey.total_noise(plan), {}
        for each in reversed(noisiest(plan, survey, ranges)):
            spare -= (_HEADROOM_OF_INT8**2 - 1) * noise_of_range(plan, survey, each)
            if spare > 0 and each not in plan.wide:
                grids[each] = grown(plan, each, _HEADROOM_OF_INT8)
        return plan.changed(grids=grids)

    def _meeting(self, plan: Plan, order: Sequence[Any], refit: Callable[[Plan], Plan]) -> Plan:
        def refitted(plan: Plan) -> Plan:
            return min(plan, refit(plan), key=self._error_of)

        aim = self._aim
        if self._try(whole := self._with(plan, order)) > aim / 2:
            plan = refitted(whole)
            aim = self._within_reach(self._try(plan))
        plan = refitted(self._fewest(plan, (), order, aim))
        plan = self._fewest(plan, (), order[: len(plan.wide)], aim)
        return self._spared(plan, order, aim)

    def _with_adapters(self, first: Plan, start: Plan) -> Plan:
        network, labels = start.network, self._search.survey.channels.labels
        needed = [node for each in first.wide for node in network.sharing[each]]
        adapted = [x for x in needed if not labels[x].any() and can_adapt(network, x)]
        # What cannot be mended would hide the rest, so it is wide while the repair is judged.
        fixed = [network.observers[x] for x in needed if not (labels[x].any() or x in adapted)]
        paid, search = self._operators(fixed), self._search.adapting(adapted)
        wide = [x for x in self._wide if not any(map(is_product, self._operators([x]) - paid))]
        plan = search.repaired(dataclasses.replace(self._with(start, wide), adapted=adapted))
        return self._meeting(plan, self._ordered(self._with(plan, ())), search.refitted)

    def _ordered(self, plan: Plan) -> list[Any]:
        """What an earlier one has taken off the NPU costs a later one nothing."""
        costs, network = self._costs, plan.network
        ports = {network.observers[x] for x in network.activations if _is_port(network, x)}
        waiting = [x for x in costs.operators if not (self._keeps_ports and x in ports)]
        # Errors there may build up for longer than any calibration shows, and cost little to avoid.
        looped = {network.observers.get(node) for node in from_state_to_state(network)}
        self._carried = [
            x for x in waiting if x in looped and not any(map(is_product, costs.operators[x]))
        ]
        summed = {network.observers.get(node) for node in accumulating(network)}
        int16 = {
            x: _int16(plan, x, _HEADROOM_OF_STATE if x in self._carried else _HEADROOM)
            for x in waiting
        }
        noise, left = _noises([plan, plan.changed(wide=int16)], self._search.probed)
        for each, grid in int16.items():
            needs_float = each in summed or left[each] > _SHARE_FOR_FLOAT * self._aim**2
            self._wide[each] = None if needs_float and costs.takes_float(each) else grid
        order, paid = [*self._carried], self._operators(self._carried)
        waiting = [each for each in waiting if each not in order]
        while waiting:
            order.append(max(waiting, key=lambda x: noise[x] / costs.added_seconds([x], paid)))
            waiting.remove(order[-1])
            paid.update(costs.operators[order[-1]])
        return order

    def _fewest(self, plan: Plan, base: Sequence[Any], more: Sequence[Any], aim: float) -> Plan:
        def first(count: int) -> Plan:
            return self._with(plan, [*base, *more[:count]])

        return first(
            bisect.bisect(range(len(more)), False, key=lambda n: self._try(first(n)) <= aim)
        )

    def _spared(self, plan: Plan, order: Sequence[Any], aim: float) -> Plan:
        """Gives operators back to the NPU, the dearest first, if need be for cheaper ones."""
        costs = self._costs

        def without(operator: Node, observers: Iterable[Any]) -> list[Any]:
            return [each for each in observers if operator not in costs.operators[each]]

        by_saving = sorted(
            sorted(self._operators(plan.wide)),
            key=lambda operator: costs.added_seconds(without(operator, plan.wide)),
        )
        tried: set[tuple[Any, ...]] = set()
        for operator in by_saving:
            rest, seconds = without(operator, plan.wide), costs.added_seconds(plan.wide)
            saved = seconds - costs.added_seconds(rest)
            if (
                saved < _LEAST_SAVING * seconds
                or tuple(rest) in tried
                or len(tried) == _MOST_SPARED
            ):
                continue
            tried.add(tuple(rest))
            more: list[Any] = []
            for each in without(operator, (x for x in order if x not in plan.wide)):
                if costs.added_seconds([*rest, *more, each]) < seconds - saved / 2:
                    more.append(each)
            if self._try(self._with(plan, [*rest, *more])) <= aim:
                plan = self._fewest(plan, rest, more, aim)
        return plan

    def _operators(self, observers: Iterable[Any]) -> set[Node]:
        return {operator for each in observers for operator in self._costs.operators[each]}

    def _with(self, plan: Plan, observers: Sequence[Any]) -> Plan:
        chosen = [*self._carried, *observers] if observers else []
        return dataclasses.replace(plan, wide={each: self._wide[each] for each in chosen})

    def _try(self, plan: Plan) -> float:
        return self._tried(plan).error

    def _tried(self, plan: Plan) -> TradePoint:
        count = len(plan.wide) + len(plan.adapters) + len(levelled_layers(plan.network))
        self._trials[plan] = TradePoint(count, self._costs.of_plan(plan), self._error_of(plan))
        return self._trials[plan]


def _is_port(network: Network, activation: Node) -> bool:
    return activation in network.outputs or activation.all_input_nodes[0].op == "placeholder"


def _int16(plan: Plan, observer: Any, headroom: float) -> Grid:
    """There are levels to spare for values beyond those seen, unless a clamp rules them out."""
    narrow = plan.grids[observer]
    reach = max(map(abs, narrow.bounds)) + narrow.scale
    if hasattr(observer, "min_val"):
        reach = headroom * max(reach, -float(observer.min_val), float(observer.max_val))
    network = plan.network
    made = [node for node in network.sharing[observer] if not network.inherits_range(node)]
    limit = max((abs(bound) for node in made for bound in unclamped(node)[1:]), default=math.inf)
    return Grid(min(reach, limit or reach) / 2**15, 0, -(2**15), 2**15 - 1)


def _noises(plans: Sequence[Plan], batches: Sequence[Batch]) -> list[dict[Any, float]]:
    """For each plan and observer, from its true errors: these may be clipping, and may add up."""
    network, count = plans[0].network, count_of(batches)
    noises: list[dict[Any, float]] = [defaultdict(float) for _ in plans]

    def take(node: Node, x: Tensor, gradient: Tensor) -> None:
        for plan, noise in zip(plans, noises, strict=True):
            effects = ((plan.rounded(node, x) - x) * gradient).nan_to_num_(0, 0, 0)
            together = effects.reshape(len(x), -1).sum(1).square().sum()
            noise[network.observers[node]] += (
                float(together.maximum(effects.square().sum())) / count
            )

    sample_gradients(network, batches, set(filter(network.rounds, network.activations)), take)
    return noises
