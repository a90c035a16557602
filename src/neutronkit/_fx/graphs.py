"""Small tools for reading and editing a captured graph."""

import itertools
import operator
import warnings
from collections.abc import Iterable, Reversible
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from neutronkit._fx.aliasing import written_nodes
from neutronkit._fx.nodes import emit_constant, is_float
from neutronkit._fx.torch_private import fake_tensors_silenced


def export(model: nn.Module, inputs: tuple[Tensor, ...]) -> ExportedProgram:
    with fake_tensors_silenced(), warnings.catch_warnings():
        # PyTorch says this of its own recurrent layers, and it does no harm.
        warnings.filterwarnings("ignore", r"The tensor attributes? \S*_flat_weights")
        return torch.export.export(model, inputs, strict=False)


def example_inputs(module: GraphModule) -> list[Tensor]:
    """The fake tensors that the graph was captured with."""
    values = (node.meta.get("val") for node in module.graph.find_nodes(op="placeholder"))
    return [value for value in values if isinstance(value, Tensor)]


def is_quantized(module: GraphModule) -> bool:
    namespaces = (getattr(node.target, "namespace", None) for node in module.graph.nodes)
    return "quantized_decomposed" in namespaces


def module_path(node: Node) -> str:
    """The innermost module of the user's model that ran `node`; empty for the model itself."""
    stack = list(node.meta.get("nn_module_stack", {}).values())
    return str(stack[-1][0]) if stack else ""


def module_paths(model: nn.Module) -> set[str]:
    """A captured model has lost its modules without parameters, but its nodes still name them."""
    paths = {path for path, _ in model.named_modules(remove_duplicate=False)}
    for node in model.graph.nodes if isinstance(model, GraphModule) else ():
        paths.update(path for path, _ in node.meta.get("nn_module_stack", {}).values())
    return paths - {""}


def argument(node: Node, position: int, default: Any = None) -> Any:
    return node.args[position] if position < len(node.args) else default


def attribute(module: nn.Module, path: Any) -> Any:
    """What lies at a dotted path, or None."""
    try:
        return operator.attrgetter(path)(module)
    except AttributeError:
        return None


def set_attribute(module: nn.Module, path: str, value: Tensor | nn.Module) -> None:
    *parents, name = path.split(".")
    for parent in parents:
        if not hasattr(module, parent):
            module.add_module(parent, nn.Module())
        module = getattr(module, parent)
    if isinstance(value, nn.Parameter | nn.Module):
        setattr(module, name, value)
    else:
        module.register_buffer(name, value)


def place(module: nn.Module, wanted: str, value: Tensor | nn.Module) -> str:
    """Stores `value` at the path `wanted` or, if another has that, with a number appended."""
    paths = itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(1)))
    path = next(p for p in paths if (found := attribute(module, p)) is None or found is value)
    if attribute(module, path) is None:
        set_attribute(module, path, value)
    return path


def mutated_attributes(module: GraphModule) -> set[str]:
    """The paths of the tensors that the graph writes to, directly or through a view."""
    return {str(node.target) for node in written_nodes(module) if node.op == "get_attr"}


def behind_observers(node: Node) -> Node:
    while node.op == "call_module":
        node = node.all_input_nodes[0]
    return node


def store(module: GraphModule, node: Node, value: Tensor) -> None:
    """Makes `node` read `value` from the module instead of computing it."""
    node.op, node.target = "get_attr", place(module, node.name, value)
    node.args, node.kwargs = (), {}


def add_constant(module: GraphModule, origin: Node, name: str, value: Tensor) -> Node:
    """Stores `value` in the module, and reads it at the graph's insertion point."""
    return emit_constant(origin, place(module, name, value), value)


def downstream(sources: Iterable[Node], through: Iterable[Node]) -> set[Node]:
    """The sources, and what depends on them by way of `through`, which is in the graph's order."""
    found = set(sources)
    for node in through:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


def upstream(ends: Iterable[Node], through: Reversible[Node]) -> set[Node]:
    """The ends, and what they depend on by way of `through`, which is in the graph's order."""
    found = set(ends)
    for node in reversed(through):
        if node in found:
            found.update(node.all_input_nodes)
    return found


def varying_nodes(module: GraphModule) -> set[Node]:
    """Those that depend on an input or on state."""
    graph, paths = module.graph, mutated_attributes(module)
    state = (node for node in graph.find_nodes(op="get_attr") if node.target in paths)
    return downstream([*graph.find_nodes(op="placeholder"), *state], graph.nodes)


def writes_of_state(module: GraphModule) -> set[Node]:
    return set(module.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default))


def last_real_values(module: GraphModule, *, with_state: bool) -> list[Node]:
    """On the way to each output, and perhaps to the state. An `argmax`, say, ends the way early."""

    def is_real(node: Node) -> bool:
        return is_float(behind_observers(node))

    waiting = [*module.graph.output_node().all_input_nodes]
    written = (x for write in writes_of_state(module) for x in write.all_input_nodes[1:])
    waiting += [x for x in written if with_state and len(x.users) == 1]
    seen = dict.fromkeys(waiting)
    while waiting:
        if not is_real(node := waiting.pop()):
            waiting += [x for x in node.all_input_nodes if x not in seen]
            seen |= dict.fromkeys(node.all_input_nodes)
    return sorted(filter(is_real, seen))
