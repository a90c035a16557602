"""Lets a graph captured at one batch size be trained at another.

Capture turns `x.view(x.size(0), -1)` into a literal. Capturing again at twice the batch size shows
which literals follow the batch; during training those are computed from the input. The quantizer
thus sees the same static graph as under PTQ.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter, Node
from torch.utils import _pytree as pytree

from neutronkit._errors import Error
from neutronkit._recipes import graphs
from neutronkit._recipes.config import ModelInputSpec

_LITERALS = "neutronkit_batch_literals"


def mark(module: GraphModule, model: nn.Module) -> None:
    """Marks nothing if `model` takes no other batch size."""
    examples = graphs.example_inputs(module)
    try:
        doubled = tuple(
            torch.zeros(2 * len(example), *example.shape[1:], dtype=example.dtype)
            for example in examples
        )
        twins = _calls_by_operator(torch.export.export(model, doubled, strict=False).graph)
    except Exception:  # Whatever the model raises; training at the example's size is still sound.
        return
    for target, nodes in _calls_by_operator(module.graph).items():
        if len(nodes) != len(twins[target]):
            continue
        for node, twin in zip(nodes, twins[target], strict=True):
            once, twice = _integers(node), _integers(twin)
            if once != twice and once.keys() == twice.keys():
                node.meta[_LITERALS] = (target, once, twice)


def release(module: GraphModule) -> None:
    graph = module.graph
    for node in list(graph.nodes):
        target, once, twice = node.meta.pop(_LITERALS, (None, {}, {}))
        if node.target is not target or _integers(node) != once:
            continue
        first = graph.find_nodes(op="placeholder")[0]
        leaves, structure = pytree.tree_flatten(node.args)
        with graph.inserting_before(node):
            for position, value in once.items():
                if value != twice[position]:
                    args = (value, twice[position], len(first.meta["val"]), first)
                    leaves[position] = graph.call_function(_for_batch, args)
        node.args = pytree.tree_unflatten(leaves, structure)


def pin(module: GraphModule) -> None:
    """Undoes `release`."""
    for node in module.graph.find_nodes(op="call_function", target=_for_batch):
        (user,) = node.users
        user.args = torch.fx.map_arg(user.args, lambda n, node=node: n.args[0] if n is node else n)  # type: ignore[misc]
        module.graph.erase_node(node)


def explain_failure(
    module: GraphModule, inputs: Sequence[Tensor], specs: Sequence[ModelInputSpec]
) -> None:
    """Raises if the graph fails on `inputs` only because of their batch size."""

    def failure(batch: Iterable[Tensor]) -> RuntimeError | None:
        try:
            Interpreter(module).run(*(x.clone() for x in batch), enable_io_processing=False)
        except RuntimeError as error:
            return error
        return None

    if not inputs or not all(x.ndim for x in inputs) or not (cause := failure(inputs)):
        return
    given, captured = len(inputs[0]), specs[0].shape[0]
    rows = (x[torch.arange(spec.shape[0]) % len(x)] for x, spec in zip(inputs, specs, strict=True))
    if not failure(rows):
        raise Error(
            f"train_fn passed a batch of {given}, but the model works only at the example's batch "
            f"size of {captured}. Replace a literal such as reshape(1, -1) by flatten(1) or "
            "reshape(x.size(0), -1), or train at the example's batch size."
        ) from cause


def _for_batch(once: int, twice: int, captured_batch: int, x: Tensor) -> int:
    return once + (twice - once) * (len(x) - captured_batch) // captured_batch


def _calls_by_operator(graph: torch.fx.Graph) -> dict[Any, list[Node]]:
    calls = defaultdict(list)
    for node in graph.nodes:
        if node.op == "call_function":
            calls[node.target].append(node)
    return calls


def _integers(node: Node) -> dict[int, int]:
    leaves = pytree.tree_leaves(node.args)
    return {position: leaf for position, leaf in enumerate(leaves) if type(leaf) is int}
