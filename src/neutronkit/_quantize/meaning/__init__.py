"""Finds the values that 8 bits would ruin, by what they mean, before anything is annotated."""

from torch.fx import GraphModule

from neutronkit._fx.constants import ConstantNodes, fold_constants
from neutronkit._operators.loops import nodes_of_loops
from neutronkit._quantize.meaning.averages import free_small_averages
from neutronkit._quantize.meaning.features import keep_normalisation_in_float
from neutronkit._quantize.meaning.glance import Evidence
from neutronkit._quantize.meaning.integers import keep_integers_exact
from neutronkit._quantize.meaning.masks import keep_masks_in_float
from neutronkit._quantize.meaning.pixels import take_bytes_as_quantized
from neutronkit._quantize.meaning.probabilities import refine_probabilities
from neutronkit._quantize.meaning.streams import keep_uneven_streams_in_float


def respect_meanings(model: GraphModule, evidence: Evidence, target: str, *, has_cpu: bool) -> None:
    """Its samples are the first of the calibration data. There may be none."""
    constants, samples = ConstantNodes(model), evidence.samples
    looped = {node: dict(node.meta) for node in nodes_of_loops(model)}
    keep_masks_in_float(model, constants, samples, has_cpu=has_cpu)
    keep_integers_exact(model, constants)
    keep_normalisation_in_float(model, constants, samples)
    if has_cpu:
        keep_uneven_streams_in_float(model, constants, evidence)
        refine_probabilities(model, evidence, target)
    free_small_averages(model, evidence)
    take_bytes_as_quantized(model, constants)
    for node, meta in looped.items():  # A loop is all int8, whatever becomes of its results.
        node.meta = meta
    fold_constants(model, trainable=True)
    model.recompile()
