"""Writes a plan into the graph that torchao will convert."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torchao.quantization.pt2e import DerivedObserverOrFakeQuantize, ObserverBase

from neutronkit._fx import graphs
from neutronkit._fx.nodes import arguments, emit
from neutronkit._fx.origins import Need, keep_in_float, rename_origin
from neutronkit._quantize.repair.channels import NORMS
from neutronkit._quantize.repair.network import WeightedLayer
from neutronkit._quantize.repair.plan import Grid, Plan

_TYPES = {8: torch.int8, 16: torch.int16, 32: torch.int32}
_LARGEST_BIAS = 2**31 - 1


class SettledObserver(ObserverBase):  # type: ignore[misc]
    """One whose answer is given."""

    def __init__(self, grid: Grid, axis: int = 0) -> None:
        super().__init__(_TYPES[grid.highest.bit_length() + 1])
        self.quant_min, self.quant_max, self.ch_axis = grid.lowest, grid.highest, axis
        self.qscheme = (
            torch.per_channel_symmetric if grid.is_per_channel else torch.per_tensor_affine
        )
        self._grid = grid

    def forward(self, x: Tensor) -> Tensor:
        return x

    def calculate_qparams(self) -> tuple[Tensor, Tensor]:
        scales = torch.as_tensor(self._grid.scale, dtype=torch.float32).flatten()
        return scales, torch.full_like(scales, self._grid.zero_point, dtype=torch.int32)


def fold(plan: Plan, module: GraphModule) -> None:
    """The plan's network was made from a copy of `module`, whose graph it replaces."""
    source = plan.network.module
    for node in source.graph.nodes:
        if node.op in ("get_attr", "call_module") and graphs.attribute(module, node.target) is None:
            graphs.set_attribute(module, node.target, graphs.attribute(source, node.target))
    module.graph = copy.deepcopy(source.graph)
    network, own = plan.network, {node.name: node for node in module.graph.nodes}
    settled = {
        observer: SettledObserver(grid, getattr(observer, "ch_axis", 0))
        for observer, grid in {**plan.grids, **plan.wide}.items()
        if grid
    }
    unobserved = []
    for node, observer in network.observers.items():
        if observer in settled:
            graphs.set_attribute(module, str(node.target), settled[observer])
        elif isinstance(observer, DerivedObserverOrFakeQuantize):
            if any(each in plan.wide for each in observer.obs_or_fqs):
                unobserved.append(own[node.name])  # Such a bias may not fit int32.
            observer.obs_or_fqs = [settled.get(each, each) for each in observer.obs_or_fqs]
        elif observer in plan.wide:
            unobserved.append(own[node.name])
    for node in {layer.weights for layer in network.layers.values()}:
        if node in plan.weights or node in plan.factors:
            weights = plan.weights.get(node, network.constant(node))
            _store(module, own[node.name], 0, weights * plan.factors.get(node, 1.0))
    for node, layer in network.layers.items():
        _fold_bias(plan, layer, module, own[node.name])
    for node in (node for node in plan.factors if node.target in NORMS):
        for position, operand in list(enumerate(arguments(node)))[2:4]:
            if isinstance(operand, Node):
                values = network.constant(operand)
                factors = plan.factors[node][(0,) * (plan.factors[node].ndim - values.ndim)]
                _store(module, own[node.name], position, values * factors)
    for node in plan.adapters:
        _fold_adapter(plan, node, module, own[node.name])
    for node in unobserved:
        node.replace_all_uses_with(node.all_input_nodes[0])


def _fold_adapter(plan: Plan, activation: Node, module: GraphModule, node: Node) -> None:
    """Before the observer if layers read it, and else after."""
    is_before, maker = bool(plan.network.reading_layers(activation)), node.all_input_nodes[0]
    x, readers = (maker, [node]) if is_before else (node, list(node.users))
    factors = plan.factors[activation] if is_before else 1 / plan.factors[activation]
    layer = min(node.users) if is_before else maker
    with module.graph.inserting_before(min(readers)):
        constant = graphs.add_constant(module, layer, f"{maker.name}_factors", factors)
        product = emit(layer, torch.ops.aten.mul.Tensor, maker, constant)
    product.update_arg(0, x)
    rename_origin(product, "mul")
    keep_in_float(product, "it gives each channel a scale, for the error goal", need=Need.CPU)
    for reader in readers:
        reader.replace_input_with(x, product)


def _fold_bias(plan: Plan, layer: WeightedLayer, module: GraphModule, node: Node) -> None:
    if not layer.bias and layer.node not in plan.corrections:
        return
    bias = plan.network.constant(layer.bias) if layer.bias else torch.zeros(layer.shape[0])
    bias = bias + plan.corrections.get(layer.node, torch.zeros(1)).flatten()
    _store(module, node, 2, bias * plan.factors.get(layer.node, 1.0))
    grids: list[Any] = [plan.grid(layer.x), plan.grid(layer.weights)]
    if all(grids) and not plan.is_wide(layer.x):
        scale = torch.tensor(grids[0].scale) * grids[1].scale
        grid = Grid(
            scale if grids[1].is_per_channel else float(scale), 0, -_LARGEST_BIAS, _LARGEST_BIAS
        )
        path = graphs.place(module, "bias_observer", SettledObserver(grid))
        with module.graph.inserting_before(node):
            node.update_arg(2, module.graph.call_module(path, (node.args[2],)))


def _store(module: GraphModule, reader: Node, position: int, values: Tensor) -> None:
    """Gives the reader a constant of its own. The old one is also the float model's."""
    with module.graph.inserting_before(reader):
        constant = graphs.add_constant(
            module, graphs.behind_observers(reader), f"{reader.name}_repaired", values.contiguous()
        )
    if reader.op == "call_function":
        reader.args, reader.kwargs = tuple(arguments(reader)), {}
    reader.update_arg(position, constant)
