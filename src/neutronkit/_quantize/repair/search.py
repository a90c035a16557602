"""Tries each repair, and keeps those that help on samples that it was not fitted to."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from torch.fx import Node

from neutronkit._quantize.repair.effort import Effort
from neutronkit._quantize.repair.equalize import equalize
from neutronkit._quantize.repair.judge import Judge, JudgeOfStreams
from neutronkit._quantize.repair.layers import mend_layers
from neutronkit._quantize.repair.network import Batch, Network, WeightedLayer
from neutronkit._quantize.repair.plan import Grid, Plan
from neutronkit._quantize.repair.ranges import Effects, noisiest, unclipped
from neutronkit._quantize.repair.samples import Samples, count_of
from neutronkit._quantize.repair.survey import Survey

_LEAST_GAIN = 0.98  # Of the squared error.
_FEWEST_RANGED = 16
_FEWEST_UNSEEN = 0.5
_LEAST_SHARE_PER_CHANNEL = 0.005  # Of all noise.
_RANGE_CHANGES = (0.7, 0.85, 1.2)


class Search:
    def __init__(
        self,
        network: Network,
        samples: Samples,
        effort: Effort,
        takes_as_convolution: Callable[[WeightedLayer], bool],
        settled: Collection[Any],
    ) -> None:
        """The ranges of the observers in `settled` are left as they are."""
        self._ranged = [each for each in network.free_ranges if each not in settled]
        self.network, self._samples, self._effort = network, samples, effort
        self._takes_as_convolution = takes_as_convolution
        self._batches = samples.batches
        self.probed = probed(self._batches, effort)
        self.survey = Survey(network, self._batches, self.probed)
        self.errors = functools.cache(Judge(network, samples.set_aside).errors)

    def repaired(self, start: Plan) -> Plan:
        """The best of what was tried, which may be `start`."""
        ranged = self._with_linear_scales(self._for_activations(start))
        plan = self._best([start, ranged, *self._for_layers(ranged)])
        if plan is start:
            plan = self._best([start, *self._for_layers(self._with_linear_scales(start))])
        return plan

    def refitted(self, plan: Plan) -> Plan:
        """Fits weights and biases again, for a plan whose activations have changed."""
        plain = dataclasses.replace(plan, weights={}, corrections={})
        plain = plain.with_weight_grids(self.network.layers.values(), per_channel=False)
        return self._best([plan, *self._for_layers(self._with_linear_scales(plain))])

    def worst_error(self, plan: Plan) -> float:
        """Of any output, on the samples set aside or on the others."""
        return max(*self.errors(plan), *self._on_others.errors(plan))

    def adapting(self, activations: Sequence[Node]) -> "Search":
        search = copy.copy(self)
        search.survey = Survey(self.network, self._batches, self.probed, activations)
        return search

    @functools.cached_property
    def _on_others(self) -> Judge:
        unbroken = self._samples.unbroken
        judge = JudgeOfStreams if self._samples.are_streams else Judge
        return judge(self.network, unbroken) if unbroken else self._on_fitted

    @functools.cached_property
    def _on_fitted(self) -> Judge:
        return Judge(self.network, self._samples.fitted)

    def _for_activations(self, start: Plan) -> Plan:
        """These are judged with exact weights, whose rounding would hide them."""
        effort, whole = self._effort, unclipped(start, self._ranged)
        stretched = (equalize(whole, self.survey, enough) for enough in effort.enough)
        plans = [whole, *(plan for plan in stretched if plan.factors)]
        plan = self._best(plans, Plan.with_exact_weights)
        count = max(_FEWEST_RANGED, int(effort.share_ranged * len(self._ranged)))
        effects = Effects(plan, noisiest(plan, self.survey, self._ranged)[:count], self.probed)
        # Few samples do not show how rare a larger one is, so they allow only wary settings.
        first, *bolder = effort.wariness
        settings = [first, *(x for x in bolder if x * count_of(self._batches) >= _FEWEST_UNSEEN)]
        plan = self._best([plan, *map(effects.choose, settings)], Plan.with_exact_weights)
        if effort.ranges_tuned:
            plan = self._best([plan, self._tuned(plan)], Plan.with_exact_weights)
        return plan

    def _tuned(self, plan: Plan) -> Plan:
        """Where errors are large, their effects are no longer in proportion to the gradients."""
        judge = self._on_fitted
        least = _loss(judge.errors(plan.with_exact_weights()))
        for observer, end in itertools.product(
            noisiest(plan, self.survey, self._ranged)[: self._effort.ranges_tuned], (0, 1)
        ):
            bounds = plan.grids[observer].bounds
            extreme = float((observer.min_val, observer.max_val)[end])
            for change in (
                _RANGE_CHANGES if abs(bounds[end]) > 0.1 * (bounds[1] - bounds[0]) else ()
            ):
                if change > 1 and abs(change * bounds[end]) > abs(extreme):
                    continue
                moved = [
                    bound * (change if side == end else 1) for side, bound in enumerate(bounds)
                ]
                tried = plan.changed(grids={observer: Grid.covering(observer, *moved)})
                if (loss := _loss(judge.errors(tried.with_exact_weights()))) < _LEAST_GAIN * least:
                    plan, least = tried, loss
        return plan

    def _with_linear_scales(self, plan: Plan) -> Plan:
        survey, layers = self.survey, self.network.layers.values()
        linear = [x for x in layers if x.is_linear and self._takes_as_convolution(x)]
        finer = plan.with_weight_grids(linear, per_channel=True)
        gains = dict.fromkeys((layer.weights for layer in linear), 0.0)
        for layer in linear:
            noises = [survey.noise_of_weights(each, layer) for each in (plan, finer)]
            gains[layer.weights] += noises[0] - noises[1]
        least = _LEAST_SHARE_PER_CHANNEL * survey.total_noise(plan) if linear else 0
        return plan.with_weight_grids(
            (x for x in linear if gains[x.weights] > least), per_channel=True
        )

    def _for_layers(self, plan: Plan) -> list[Plan]:
        mended = mend_layers(plan, self.survey, self._batches, self._effort)
        uncorrected = dataclasses.replace(mended, corrections={})
        return [uncorrected, mended] if mended.weights else [mended]

    def _best(
        self, plans: Iterable[Plan], view: Callable[[Plan], Plan] = lambda plan: plan
    ) -> Plan:
        """A later plan must be clearly better than those before it."""
        best, *others = plans
        least = _loss(self.errors(view(best))) if others else 0
        for plan in others:
            if (loss := _loss(self.errors(view(plan)))) < _LEAST_GAIN * least:
                best, least = plan, loss
        return best


def probed(batches: Sequence[Batch], effort: Effort) -> list[Batch]:
    return list(itertools.islice(itertools.cycle(batches), math.ceil(effort.probes * len(batches))))


def _loss(errors: Sequence[float]) -> float:
    return sum(error**2 for error in errors)
