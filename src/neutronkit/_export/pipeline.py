"""Runs a recipe for `nk.export` and the imperative functions.

Lowering goes through ExecuTorch's own session. Quantization calls the recipe's hooks in the order
of ExecuTorch's stage, which cannot start from a captured graph, captures only strictly, and wraps
every error in a RuntimeError.
"""

import contextlib
import dataclasses
import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import torch
from executorch.exir import EdgeProgramManager, ExecutorchProgramManager
from executorch.export import ExportRecipe, ExportSession, QuantizationRecipe, StageType
from torch import nn
from torch.fx import GraphModule
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

from neutronkit._backend.bundles import UnbundlePass, bundled
from neutronkit._backend.known_shapes import with_known_shapes
from neutronkit._base.errors import Error
from neutronkit._base.recordings import Opening
from neutronkit._export.config import NeutronRecipeConfig
from neutronkit._export.provider import build_recipe
from neutronkit._formats.record import MethodRecord, Record
from neutronkit._fx import graphs
from neutronkit._fx.origins import refusals_of
from neutronkit._fx.walk import Walk
from neutronkit._operators.loops import earlier_states
from neutronkit._quantize.calibration import first_nan
from neutronkit._quantize.floors import lower_floors
from neutronkit._quantize.inputs import Sample, spec_of
from neutronkit._quantize.models import private_copy
from neutronkit._quantize.quantizer import MAKES_LOOPS, VERDICTS
from neutronkit._quantize.repair.account import restored
from neutronkit._quantize.repair.effort import FAST
from neutronkit._quantize.repair.levelling import fits, levelled
from neutronkit._quantize.repair.network import Network
from neutronkit._quantize.repair.plan import Plan
from neutronkit._quantize.repair.samples import Reservoir

_Module = TypeVar("_Module", bound=nn.Module)

_LOWERING_STAGES = [
    StageType.TORCH_EXPORT,
    StageType.TO_EDGE_TRANSFORM_AND_LOWER,
    StageType.EDGE_PROGRAM_MANAGER_TRANSFORM,
]


def capture(model: nn.Module, example: Sample, recipe: ExportRecipe) -> GraphModule:
    """The result shares its parameters with `model`."""
    model = _applied(recipe.source_transform_passes, model)
    for hook in recipe.pre_trace_hooks:
        hook("forward", model)
    try:
        return graphs.export(model, example).module(check_guards=False)
    except Exception as error:  # The model's own code runs here.
        raise Error(
            f"torch.export cannot capture the model on inputs of shape "
            f"{', '.join(str(tuple(x.shape)) for x in example)}: {_summary(error)}"
        ) from error


def insert_observers(captured: GraphModule, recipe: QuantizationRecipe) -> GraphModule:
    (quantizer,) = recipe.quantizers
    module = _applied(recipe.pre_prepare_passes, captured)
    prepared: GraphModule = (prepare_qat_pt2e if recipe.is_qat else prepare_pt2e)(module, quantizer)
    return prepared


def quantize(
    captured: GraphModule, recipe: QuantizationRecipe, example: Sample = ()
) -> GraphModule:
    """Calibrates on `example` if the recipe has no data."""
    module = _applied(recipe.post_prepare_passes, insert_observers(captured, recipe))
    if recipe.is_qat:
        recipe.train_fn(module)
    else:
        source = recipe.calibration_inputs_fn or (lambda: [tuple(x.clone() for x in example)])
        for number, sample in enumerate(source()):
            try:
                module(*sample)
            except (RuntimeError, IndexError) as error:
                cause = first_nan(module, sample) or error
                raise Error(f"calibration failed on sample {number}: {cause}") from error
    converted: GraphModule = convert_pt2e(_applied(recipe.pre_convert_passes, module))
    return _applied(recipe.post_convert_passes, converted)


def lower(quantized: GraphModule, example: Sample, recipe: ExportRecipe) -> EdgeProgramManager:
    stages = dataclasses.replace(recipe, pipeline_stages=_LOWERING_STAGES, strict=False)
    with _quietly(), contextlib.ExitStack() as stack:
        if not recipe.generate_etrecord:  # That keeps the graph of every stage.
            stack.enter_context(bundled(quantized))
            passes = [lambda *_: [UnbundlePass()], *stages.lowering_recipe.edge_transform_passes]
            stages.lowering_recipe = dataclasses.replace(
                stages.lowering_recipe, edge_transform_passes=passes
            )
        session = ExportSession(quantized, [example], stages)
        session.export()
    return session.get_edge_program_manager()


def to_executorch(edge: EdgeProgramManager, recipe: ExportRecipe) -> ExecutorchProgramManager:
    refusals = refusals_of(edge.exported_program())
    with _quietly(), with_known_shapes(edge.exported_program()):
        try:
            return edge.to_executorch(recipe.executorch_backend_config)
        except Exception as error:  # Mostly an operator that has no CPU kernel either.
            left = sorted({refusal.source.operator for refusal in refusals})
            raise Error(
                f"ExecuTorch cannot make a program of what stays on the CPU ({', '.join(left)}): "
                f"{_summary(error)}"
            ) from error


def replan(
    model: nn.Module, samples: Sequence[Sample], record: Record, method: MethodRecord
) -> Plan | None:
    """A copy of `model` with the observers, node names and repairs that its export gave it.

    None if the record is of another model.
    """
    example = tuple(samples[0])
    config = NeutronRecipeConfig(
        [spec_of(x) for x in example],
        record.target,
        converter="open",
        get_calibration_inputs_fn=lambda _: samples,
        float_modules=list(record.float_modules),
        fallback=record.fallback,
    )
    recipe = build_recipe(config, qat=False, delegate=True)
    has_loops = any(name.startswith(earlier_states.__name__) for name in method.activations)

    def as_exported(module: GraphModule) -> GraphModule:
        module.meta[MAKES_LOOPS] = has_loops
        module.meta[VERDICTS] = dict(method.repairs.verdicts)
        return module

    recipe.quantization_recipe.pre_prepare_passes.append(as_exported)
    captured = capture(private_copy(model), example, recipe)
    module = insert_observers(captured, recipe.quantization_recipe).requires_grad_(False)
    network = Network(module)
    if not (method.repairs.kept or method.repairs.wide):
        return Plan(network)
    if levels := method.repairs.levels:
        if not fits(network, levels):
            return None
        network = levelled(network, levels)
        module = network.module
    reservoir = Reservoir(module)
    walk = Walk(module, lambda _, value: value)
    for sample in samples:
        if isinstance(sample, Opening):
            walk.reset()
            reservoir.restart()
        reservoir.add(sample, walk.state)
        walk(sample)
    lower_floors(module)
    fitted = reservoir.take(network, FAST)
    with torch.no_grad():
        return restored(network, method.activations, method.repairs, fitted)


def _summary(error: Exception) -> str:
    first_paragraph = str(error).strip().partition("\n\n")[0]
    return f"{type(error).__name__}: {first_paragraph}"


def _applied(passes: Iterable[Callable[[_Module], _Module]], module: _Module) -> _Module:
    for transform in passes:
        module = transform(module)
    return module


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hides what ExecuTorch says to the author of a recipe, and unwraps our errors from its own."""

    def is_news(entry: logging.LogRecord) -> bool:
        return entry.msg != "Disabled validating the partitioner."

    logging.root.addFilter(is_news)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*(is|are) experimental")
            warnings.filterwarnings("ignore", "Mutation on a buffer in the model is detected")
            yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, Error):
            cause = cause.__cause__
        if cause is None or cause is error:
            raise
        raise cause from cause.__cause__
    finally:
        logging.root.removeFilter(is_news)
