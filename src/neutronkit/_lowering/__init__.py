"""From a quantized edge graph to TFLite: finding its int8 steps, and building them in C++."""

from neutronkit._lowering.build import LoweredPartition, lower_partition

__all__ = ["LoweredPartition", "lower_partition"]
