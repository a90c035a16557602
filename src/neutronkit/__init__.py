"""An ExecuTorch backend for NXP's eIQ Neutron NPU that needs no SDK and no board."""

from neutronkit._errors import Error, ExportWarning
from neutronkit._tensors import TensorInfo

__all__ = ["Error", "ExportWarning", "TensorInfo"]
