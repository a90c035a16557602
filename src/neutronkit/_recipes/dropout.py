"""Turns dropout off for export, and into real modules for QAT.

torchao's switch between training and evaluation resets every rate to 0.5 and misses the
channel-wise kinds. Modules follow `train()` and `eval()` by themselves.
"""

import torch
from torch import nn
from torch.fx import GraphModule, Node
from torch.nn.modules.dropout import _DropoutNd

from neutronkit._recipes import graphs

aten = torch.ops.aten

_MODULES: dict[object, type[_DropoutNd]] = {
    aten.dropout.default: nn.Dropout,
    aten.dropout_.default: nn.Dropout,
    aten.alpha_dropout.default: nn.AlphaDropout,
    aten.alpha_dropout_.default: nn.AlphaDropout,
    aten.feature_alpha_dropout.default: nn.FeatureAlphaDropout,
    aten.feature_alpha_dropout_.default: nn.FeatureAlphaDropout,
}
_CHANNEL_WISE = (aten.feature_dropout.default, aten.feature_dropout_.default)
_CHANNEL_WISE_BY_RANK = {3: nn.Dropout1d, 4: nn.Dropout2d, 5: nn.Dropout3d}


def remove(module: GraphModule) -> None:
    """Removes the operators, even those captured as active, and the modules of `make_modules`."""
    for node in list(module.graph.nodes):
        if _is_dropout(node) or (
            node.op == "call_module" and isinstance(module.get_submodule(node.target), _DropoutNd)
        ):
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)


def make_modules(module: GraphModule) -> None:
    for node in filter(_is_dropout, module.graph.nodes):
        kind = _MODULES.get(node.target) or _CHANNEL_WISE_BY_RANK.get(
            node.meta["val"].ndim, nn.Dropout
        )
        x, rate, _ = node.args
        path = graphs.place(module, f"{node.name}_module", kind(rate).eval())
        node.op, node.target, node.args = "call_module", path, (x,)
        node.meta["neutronkit_role"] = "identity"


def _is_dropout(node: Node) -> bool:
    return node.target in _MODULES or node.target in _CHANNEL_WISE
