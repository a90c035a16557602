"""What the export record says of a repair, and the plan that `evaluate --against` makes of that."""

from collections.abc import Mapping, Sequence

import torch
from torch.fx import Node

from neutronkit._base.tensors import Quantization
from neutronkit._formats.record import Repairs, WideTensor
from neutronkit._fx.graphs import behind_observers
from neutronkit._fx.origins import source_of
from neutronkit._quantize.repair.channels import find_channels
from neutronkit._quantize.repair.effort import FAST
from neutronkit._quantize.repair.equalize import STEPS_OF_AN_OCTAVE, with_factors
from neutronkit._quantize.repair.layers import mend_layers
from neutronkit._quantize.repair.levelling import levelled_layers
from neutronkit._quantize.repair.network import Network
from neutronkit._quantize.repair.plan import Grid, Plan
from neutronkit._quantize.repair.samples import Samples
from neutronkit._quantize.repair.search import probed
from neutronkit._quantize.repair.survey import Survey

_PER_CHANNEL, _LEVELLED = "int8 per channel", "levelled int8"
_ROUNDING, _BIAS_CORRECTION = "rounding", "bias correction"


def account_of(
    plan: Plan, start: Plan, samples: int, before: Sequence[float], after: Sequence[float]
) -> Repairs:
    network = plan.network
    linear = [layer for layer in network.layers.values() if layer.is_linear]
    per_channel = [
        x.node.name for x in linear if (grid := plan.grid(x.weights)) and grid.is_per_channel
    ]
    stretched = (
        x for x in network.activations if x in plan.factors and not network.inherits_range(x)
    )
    steps = {
        x.all_input_nodes[0].name: tuple(
            (plan.factors[x].log2() * STEPS_OF_AN_OCTAVE).round().int().flatten().tolist()
        )
        for x in stretched
    }
    kinds = {
        "equalization": bool(steps),
        "ranges": any(
            plan.grids.get(each) is not start.grids[each] for each in network.free_ranges
        ),
        "linear scales": bool(per_channel),
        _ROUNDING: bool(plan.weights),
        _BIAS_CORRECTION: bool(plan.corrections),
    }
    kept = tuple(kind for kind, is_kept in kinds.items() if is_kept)
    wide = (
        _named(x.all_input_nodes[0], "int16" if plan.grid(x) else "float32")
        for x in filter(plan.is_wide, network.activations)
    )
    adapters = [_named(x.all_input_nodes[0], _PER_CHANNEL) for x in plan.adapters]
    adapters += [_named(x.node, _LEVELLED) for x in levelled_layers(network)]
    errors = tuple(before), tuple(after)
    return Repairs(samples, kept, *errors, steps, tuple(per_channel), wide=(*adapters, *wide))


def _named(maker: Node, dtype: str) -> WideTensor:
    return WideTensor(maker.name, source_of(behind_observers(maker)).name, dtype)


def restored(
    network: Network,
    activations: Mapping[str, Quantization],
    repairs: Repairs,
    samples: Samples | None,
) -> Plan | None:
    """None if the record is not of this network.

    The record does not hold the rounded weights or the biases. They are fitted anew to `samples`,
    which leaves errors of the same size. What is wide is taken to be exact.
    """
    by_name = {node.all_input_nodes[0].name: node for node in network.activations}
    if any(each.node not in by_name for each in repairs.wide):
        return None
    adapted = [by_name[each.node] for each in repairs.wide if each.dtype == _PER_CHANNEL]
    channels = find_channels(network, adapted)
    steps = torch.zeros(channels.count)
    for name, recorded in repairs.factors.items():
        if name not in by_name or channels.labels[by_name[name]].numel() != len(recorded):
            return None
        steps[channels.labels[by_name[name]].flatten()] = torch.tensor(recorded).float()
    grids = {
        network.observers[x]: Grid(*activations[name])
        for name, x in by_name.items()
        if name in activations
    }
    wider = (by_name[each.node] for each in repairs.wide if each.dtype in ("int16", "float32"))
    wide = dict.fromkeys(network.observers[x] for x in wider)
    plan = with_factors(Plan.calibrated(network).changed(grids=grids, wide=wide), channels, steps)
    finer = (layer for node, layer in network.layers.items() if node.name in repairs.per_channel)
    plan = plan.with_weight_grids(finer, per_channel=True)
    if samples is None or not {_ROUNDING, _BIAS_CORRECTION}.intersection(repairs.kept):
        return plan
    batches = samples.batches
    mended = mend_layers(plan, Survey(network, batches, probed(batches, FAST)), batches, FAST)
    if _ROUNDING in repairs.kept:
        plan = plan.changed(weights=mended.weights, grids=mended.grids)
    return plan.changed(corrections=mended.corrections if _BIAS_CORRECTION in repairs.kept else {})
