"""Repair as a step between calibrating and converting."""

import dataclasses
import warnings
from dataclasses import dataclass
from numbers import Real

import torch
from torch.fx import GraphModule

from neutronkit import _core
from neutronkit._base.errors import Error, ExportWarning, warn
from neutronkit._base.progress import progress
from neutronkit._base.target import DEFAULT_TARGET, find_target
from neutronkit._formats.record import Repairs, TradePoint
from neutronkit._quantize.repair.account import account_of
from neutronkit._quantize.repair.costs import Costs
from neutronkit._quantize.repair.effort import FAST, Effort, effort_of, for_a_goal
from neutronkit._quantize.repair.folding import fold
from neutronkit._quantize.repair.judge import observe_streams
from neutronkit._quantize.repair.levelling import can_level, choose_levels, levelled, observe
from neutronkit._quantize.repair.memory import remembered
from neutronkit._quantize.repair.network import Network, WeightedLayer
from neutronkit._quantize.repair.plan import Plan
from neutronkit._quantize.repair.ranges import with_room
from neutronkit._quantize.repair.samples import Reservoir, Samples, count_of
from neutronkit._quantize.repair.search import Search
from neutronkit._quantize.repair.trade import aim_for, quickest, trade_of
from neutronkit._quantize.repair.widening import Widening

_MOST_WASTE = 0.05  # Of the added time, on levelling layers that leave the NPU all the same.


@dataclass(frozen=True)
class RepairOptions:
    repair: str = "off"
    error_goal: float | None = None
    target: str = DEFAULT_TARGET
    keeps_ports: bool = False  # The file takes and gives int8, whatever the goal.

    def __post_init__(self) -> None:
        effort_of(self.repair)
        goal = self.error_goal
        if goal is not None and not (isinstance(goal, Real) and 0 < goal < 1):
            raise Error(f"error_goal must be above 0 and below 1, as 0.05 is for 5%, not {goal!r}")

    @property
    def is_idle(self) -> bool:
        return self.repair == "off" and self.error_goal is None


@dataclass(frozen=True)
class Repaired:
    plan: Plan  # Of a copy of the graph as it was.
    account: Repairs


class Repairer:
    """Watches a module being calibrated, and then repairs it."""

    def __init__(self, module: GraphModule, options: RepairOptions) -> None:
        self._options = options
        self._reservoir = Reservoir(module)
        self._hook = module.register_forward_pre_hook(self._reservoir, with_kwargs=True)

    def restart(self) -> None:
        """The next sample opens a recording."""
        self._reservoir.restart()

    def repair(self, module: GraphModule) -> Repaired | None:
        """None if there is nothing to repair, or too few samples to tell."""
        self._hook.remove()
        network = Network.of_copy(module)
        if not (network.activations and network.outputs):
            return None
        effort, goal = effort_of(self._options.repair) or FAST, self._options.error_goal
        effort = for_a_goal(effort) if goal else effort
        samples = self._reservoir.take(network, effort)
        if samples is None:
            if goal:
                raise Error("error_goal needs at least 8 calibration samples, to measure errors on")
            return None
        try:
            with progress("Repairing"), torch.no_grad(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")  # Of vmap.
                repaired = self._search(network, samples, effort)
                if goal and self._options.repair != "off":
                    repaired = self._with_levels(repaired, samples, effort)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            warn(
                f"The quantization was not repaired{', nor any layer widened' * bool(goal)}, since "
                "PyTorch cannot run the model on several samples at once, or take its gradient: "
                f'{cause}. repair="off" does not try',
                ExportWarning,
            )
            return None
        if repaired.account.kept or repaired.account.wide:
            fold(repaired.plan, module)
        if shortfall := repaired.account.shortfall():
            warn(shortfall, ExportWarning)
        return repaired

    def _search(self, network: Network, samples: Samples, effort: Effort) -> Repaired:
        options = self._options
        repairs, goal = options.repair != "off", float(options.error_goal or 0)
        if goal and samples.are_streams:
            observe_streams(network, samples.unbroken)
        start = Plan.calibrated(network)
        settled = remembered(network) if repairs and goal else []
        search = Search(network, samples, effort, self._takes_as_convolution, settled)
        roomy = with_room(start, settled)
        plan = search.repaired(roomy) if repairs else start
        trade: list[TradePoint] = []
        if goal:
            costs = self._costs(network)
            widening = Widening(search, costs, goal, keeps_ports=options.keeps_ports)
            with progress("Choosing layers to widen"):
                plan, trade = widening.widened(plan, roomy if repairs else None)
        count = sum(map(count_of, samples.set_aside))
        account = account_of(plan, start, count, search.errors(start), search.errors(plan))
        return Repaired(plan, dataclasses.replace(account, error_goal=goal, trade=tuple(trade)))

    def _with_levels(self, first: Repaired, samples: Samples, effort: Effort) -> Repaired:
        """Searches again with layers levelled that had left the NPU, as long as that may pay."""
        before, results = first.plan.network, [first]
        costs, aim = self._costs(before), aim_for(first.account.error_goal, before)
        added = costs.layers_off_the_npu(first.plan)
        layers = [
            layer
            for node, layer in before.layers.items()
            if can_level(before, layer) and costs.of_levelling([layer]) < added.get(node.name, 0)
        ]
        while layers:
            levels = choose_levels(before, layers, samples.batches)
            network = levelled(before, levels)
            taken = self._reservoir.take(network, effort)
            assert taken is not None
            observe(network, before, taken.batches)
            result = self._search(network, taken, effort)
            account = dataclasses.replace(
                result.account, levels=levels, errors_before=first.account.errors_before
            )
            results.append(Repaired(result.plan, account))
            left = self._costs(network).layers_off_the_npu(result.plan)
            in_vain = [layer for layer in layers if layer.node.name in left]
            is_waste = costs.of_levelling(in_vain) > _MOST_WASTE * account.trade[0].added_seconds
            layers = [layer for layer in layers if is_waste and layer not in in_vain]
        best = results[quickest([each.account.trade[0] for each in results], aim)]
        trade = trade_of(best.account.trade[0], (x for each in results for x in each.account.trade))
        return Repaired(best.plan, dataclasses.replace(best.account, trade=tuple(trade)))

    def _costs(self, network: Network) -> Costs:
        return Costs(network, find_target(self._options.target))

    def _takes_as_convolution(self, layer: WeightedLayer) -> bool:
        """That is how a linear layer with a scale for each channel reaches the NPU."""
        graph, (rows, columns) = _core.Graph(self._options.target), layer.shape
        weights = graph.constant(layer.shape, "int8", None, [1.0] * rows)
        try:
            graph.linear(graph.input("", [1, columns], (1, 0)), weights, None, (1, 0))
        except _core.Refusal:
            return False
        return True
