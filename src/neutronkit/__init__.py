"""An ExecuTorch backend for NXP's eIQ Neutron NPU that needs no SDK and no board."""

import importlib
import typing

from neutronkit import _native
from neutronkit._errors import Error, ExportWarning

_native.register()

if typing.TYPE_CHECKING:
    from neutronkit._export_api import (
        NEUTRON_RECIPE_CONFIG_KEY,
        NXP_BACKEND,
        CustomDelegationOptions,
        ExportResult,
        ModelInputSpec,
        NeutronEdgePassManager,
        NeutronPartitioner,
        NeutronQuantizer,
        NeutronRecipeConfig,
        NeutronTargetSpec,
        NXPRecipeProvider,
        NXPRecipeType,
        calibrate_and_quantize,
        default_preserve_ops,
        export,
        generate_neutron_compile_spec,
        get_default_quantizer,
        to_quantized_edge_program,
        to_quantized_executorch_program,
    )
    from neutronkit._loading import load
    from neutronkit._model import Model
    from neutronkit._tensors import TensorInfo
else:
    _HOMES = {"load": "_loading", "Model": "_model", "TensorInfo": "_tensors"}

    def __getattr__(name: str) -> object:
        """Importing torch takes seconds, and running a model does not need it."""
        if name not in __all__:
            raise AttributeError(f"module 'neutronkit' has no attribute {name!r}")
        return getattr(
            importlib.import_module(f"neutronkit.{_HOMES.get(name, '_export_api')}"), name
        )

    def __dir__() -> list[str]:
        return list(__all__)


__all__ = [
    "NEUTRON_RECIPE_CONFIG_KEY",
    "NXP_BACKEND",
    "CustomDelegationOptions",
    "Error",
    "ExportResult",
    "ExportWarning",
    "Model",
    "ModelInputSpec",
    "NXPRecipeProvider",
    "NXPRecipeType",
    "NeutronEdgePassManager",
    "NeutronPartitioner",
    "NeutronQuantizer",
    "NeutronRecipeConfig",
    "NeutronTargetSpec",
    "TensorInfo",
    "calibrate_and_quantize",
    "default_preserve_ops",
    "export",
    "generate_neutron_compile_spec",
    "get_default_quantizer",
    "load",
    "to_quantized_edge_program",
    "to_quantized_executorch_program",
]
