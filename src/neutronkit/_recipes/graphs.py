"""Small tools for reading and editing a captured graph."""

import itertools
import logging
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from neutronkit._nodes import fake_mode_of
from neutronkit._rewrites.mutation import written_nodes


def export(model: nn.Module, inputs: tuple[Tensor, ...]) -> ExportedProgram:
    """`torch.export`, without the traceback that it logs before it raises."""
    logger = logging.getLogger("torch._subclasses.fake_tensor")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        return torch.export.export(model, inputs, strict=False)
    finally:
        logger.disabled = was_disabled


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


class Inserter:
    """Adds nodes before `anchor`, with the fake values and the origin that quantizers read."""

    def __init__(self, module: GraphModule, anchor: Node) -> None:
        self._module = module
        self._anchor = anchor
        self._fake_mode = fake_mode_of(anchor)

    def call(self, target: Callable[..., Any], *args: Any) -> Node:
        with self._module.graph.inserting_before(self._anchor):
            node = self._module.graph.call_function(target, args)
        node.meta = self._origin()
        node.meta["val"] = target(*map_arg(args, lambda operand: operand.meta["val"]))
        return node

    def constant(self, name: str, value: Tensor) -> Node:
        with self._module.graph.inserting_before(self._anchor):
            node = self._module.graph.get_attr(place(self._module, name, value))
        node.meta = self._origin()
        node.meta["val"] = self._fake_mode.from_tensor(value, static_shapes=True)
        return node

    def _origin(self) -> dict[str, Any]:
        keys = ("nn_module_stack", "stack_trace", "source_fn_stack", "torch_fn")
        return {key: self._anchor.meta[key] for key in keys if key in self._anchor.meta}
