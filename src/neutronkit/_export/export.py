"""`nk.export`: a model and its data in, a finished program out."""

import contextlib
import dataclasses
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from executorch.exir import ExecutorchProgramManager
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import GraphModule

from neutronkit._backend import backend
from neutronkit._backend.describe import describe_method
from neutronkit._base.errors import Error, ExportWarning, muted_warnings, warn
from neutronkit._base.files import StrPath, atomic_write
from neutronkit._base.progress import progress
from neutronkit._base.recordings import Opening, Recording, recording_in
from neutronkit._base.user_code import user_code
from neutronkit._data.preprocessing import Preprocessing
from neutronkit._data.streams import open_data
from neutronkit._export import pipeline
from neutronkit._export.calibration_set import DEFAULT_SAMPLES, CalibrationSet, inputs_like
from neutronkit._export.call_form import CALL_NOTE, CallForm
from neutronkit._export.check import Exported, check_export
from neutronkit._export.config import NeutronRecipeConfig
from neutronkit._export.kept import KeptData
from neutronkit._export.provider import build_recipe
from neutronkit._export.savings import with_price_of_ram, with_savings
from neutronkit._formats.model_file import PteFile
from neutronkit._formats.record import Repairs
from neutronkit._fx import graphs
from neutronkit._quantize.hooks import REPAIRED, Activations, activations_of
from neutronkit._quantize.inputs import (
    ModelInputSpec,
    Sample,
    TrainFn,
    conformed,
    spec_of,
)
from neutronkit._quantize.models import (
    cast_to_float32,
    in_evaluation_mode,
    other_float_type,
    private_copy,
)
from neutronkit._quantize.repair.network import Network
from neutronkit._quantize.repair.plan import Plan
from neutronkit._report.describe import describe_file
from neutronkit._report.description import Description
from neutronkit._report.report import Report


@dataclass(frozen=True)
class ExportResult:
    buffer: bytes = field(repr=False)  # The .pte file.
    quantized: GraphModule = field(repr=False)  # The PT2E graph, as a numerical reference.
    program: ExecutorchProgramManager = field(repr=False)  # Has the ETRecord, when profiling.
    report: Report = field(repr=False)  # Placement, memory, and the error that was measured.

    def save(self, path: StrPath) -> None:
        """Writes the .pte file, whole or not at all."""
        atomic_write(path, self.buffer)


def export(
    model: nn.Module | ExportedProgram,
    example_inputs: Sequence[Any] | Mapping[str, Any] | Tensor,
    calibration: Iterable[Any] | Recording | StrPath | None = None,
    *,
    train: TrainFn | None = None,
    sample_rate: int | None = None,
    window: int | None = None,
    hop: int | None = None,
    preprocess: Callable[[Any], Any] | str | None = None,
    reset_each: bool = False,
    samples: int | None = None,
    **options: Any,
) -> ExportResult:
    """Quantizes a copy of `model` to int8 and lowers it, for inputs like `example_inputs`.

    `calibration` is any iterable of tensors or input tuples, or a DataLoader. Batches are cut to
    the example's size, and items beyond the model's inputs are taken for labels. With `train`, a
    function that trains the module that it is given, quantization-aware training follows.
    `options` are the fields of `NeutronRecipeConfig`.

    `calibration` may also be a path, such as a folder of WAV files, or hold `Recording`s. The
    keywords from `sample_rate` to `samples` are the options of `neutronkit export`.
    """
    how = Preprocessing().with_sound(sample_rate, window, hop, preprocess, reset_each)
    if (
        how == Preprocessing()
        and samples is None
        and not isinstance(calibration, str | os.PathLike)
    ):
        return export_model(model, example_inputs, calibration, train, options)
    if not (samples is None or (isinstance(samples, numbers.Integral) and samples > 0)):
        raise Error(f"samples: expected a whole number of at least 1, found {samples!r}")
    probe = in_evaluation_mode(private_copy(model))
    form = CallForm.of(example_inputs, probe)
    with muted_warnings():  # The export gives them.
        example = _in_float32(probe, _example_of(form.tensors(example_inputs) or example_inputs))
    if not form.is_flat:
        form.flatten(probe)
    dataset = open_data(calibration, inputs_like(example), how)
    with user_code("the model fails on an input like its example"):
        data = CalibrationSet(probe, example, dataset, how, int(samples or DEFAULT_SAMPLES))
    with contextlib.closing(data.samples()) as items:
        return export_model(model, example_inputs, items, train, options, data.notes(None))


def export_model(
    model: nn.Module | ExportedProgram,
    example_inputs: Sequence[Any] | Mapping[str, Any] | Tensor,
    calibration: Any,
    train: TrainFn | None,
    options: dict[str, Any],
    notes: dict[str, Any] | None = None,
    max_ram: int | None = None,
) -> ExportResult:
    """`export`, with `notes` for the record.

    Over `max_ram`, time is spent on saving RAM, and then the report says what else would help.
    """
    # Training changes this copy too, so it stays the float counterpart of the result.
    reference = private_copy(model)
    form = CallForm.of(example_inputs, reference)
    example = _in_float32(reference, _example_of(form.tensors(example_inputs) or example_inputs))
    _warn_of_dynamic_sizes(reference)
    config = _config_of(example, calibration, train, options)
    if not form.is_flat:
        _flatten_inputs(form, reference, config)
        notes = {**(notes or {}), CALL_NOTE: form.to_note()}
    kept = KeptData()
    if config.get_calibration_inputs_fn is not None:
        config.get_calibration_inputs_fn = kept.watching(config.get_calibration_inputs_fn)
    recipe = build_recipe(config, qat=config.train_fn is not None, delegate=True, notes=notes)

    unconverted: list[Plan] = []  # Of the graph with its observers, which convert edits.
    repairs = Repairs()

    def keep_unconverted(module: GraphModule) -> GraphModule:
        nonlocal repairs
        if repaired := module.meta.get(REPAIRED):
            unconverted.append(repaired.plan)
            repairs = repaired.account
        else:
            unconverted.append(Plan(Network.of_copy(module)))
        return module

    activations: Activations = {}

    def keep_activations(module: GraphModule) -> GraphModule:
        activations.update(activations_of(module))  # Before those within loops are gone.
        return module

    recipe.quantization_recipe.pre_convert_passes.append(keep_unconverted)
    recipe.quantization_recipe.post_convert_passes.insert(0, keep_activations)

    with progress("Capturing"):
        captured = pipeline.capture(reference, example, recipe)
    # Training may have bars of its own.
    with contextlib.nullcontext() if config.train_fn else progress("Quantizing"):
        quantized = pipeline.quantize(captured, recipe.quantization_recipe, example)
    with progress("Lowering"):
        edge = pipeline.lower(quantized, example, recipe)
    twin = backend.with_open_payloads(edge) if config.converter == "nxp" else None
    can_be_lean = max_ram is not None and config.converter == "open"
    lean = backend.with_least_ram(edge) if can_be_lean else None
    # The report has its reasons and names even where the file does not.
    recorded = (
        None
        if config.export_record
        else describe_method(edge.exported_program(), activations, repairs)
    )
    program = pipeline.to_executorch(edge, recipe)

    def described(finished: ExecutorchProgramManager) -> Description:
        file = PteFile(finished.buffer)
        if recorded:
            file.recorded = recorded
        return describe_file(file)

    description = described(program)
    if lean and max_ram is not None and description.ram_bytes > max_ram:
        smaller = pipeline.to_executorch(lean, recipe)
        if chosen := with_price_of_ram(description, described(smaller)):
            program, description = smaller, chosen
    simulated = (pipeline.to_executorch(twin, recipe) if twin else program).buffer

    stages = Exported(
        reference, unconverted[0], activations, quantized, simulated, config.train_fn is not None
    )
    with progress("Checking"):
        check, problems = check_export(stages, kept, example)
    for problem in problems:
        warn(problem, ExportWarning)
    if shortfall := repairs.shortfall():  # The repair has warned of it.
        problems.append(shortfall)
    if description.sram_shortfall or (max_ram is not None and description.ram_bytes > max_ram):
        description = with_savings(description, quantized, example, config)
    if description.sram_shortfall:
        problems = [*problems, description.shortfall_warning]
        warn(problems[-1], ExportWarning)
    report = Report(description, check, problems)
    if not form.is_flat:
        form.unflatten(quantized)
    return ExportResult(program.buffer, quantized, program, report)


def _example_of(given: object) -> Sample:
    items = given if isinstance(given, tuple | list) else [given]
    tensors: list[Any] = [
        torch.tensor(item) if isinstance(item, np.ndarray) else item for item in items
    ]
    if not tensors or not all(isinstance(x, Tensor) and x.numel() for x in tensors):
        raise Error(
            "example_inputs must be a tuple of tensors, none of them empty, such as "
            f"(torch.zeros(1, 3, 32, 32),); found ({', '.join(type(x).__name__ for x in items)})"
        )
    return tuple(conformed(x, spec_of(x)) for x in tensors)


def _in_float32(model: nn.Module, example: Sample) -> Sample:
    """Casts the model too, unless it is a captured graph, whose types are fixed."""
    dtypes = [other_float_type(model), *(x.dtype for x in example if x.is_floating_point())]
    other = next((dtype for dtype in dtypes if dtype not in (None, torch.float32)), None)
    if other is None or isinstance(model, GraphModule):
        return example
    if torch.float32 not in dtypes or dtypes[0] is None:
        warn(
            f"The model or its example is {other}. The file takes and gives float32.", ExportWarning
        )
    cast_to_float32(model)
    return tuple(x.float() if x.is_floating_point() else x for x in example)


def _warn_of_dynamic_sizes(model: nn.Module) -> None:
    inputs = graphs.example_inputs(model) if isinstance(model, GraphModule) else []
    for index, value in enumerate(inputs):
        if axes := [
            str(axis) for axis, size in enumerate(value.shape) if not isinstance(size, int)
        ]:
            warn(
                f"Dimension {' and '.join(axes)} of input {index} is dynamic in the program, but "
                "the NPU takes only static shapes, so the file has the example's.",
                ExportWarning,
            )


def _flatten_inputs(form: CallForm, model: nn.Module, config: NeutronRecipeConfig) -> None:
    """Calibration and training still take inputs as the model did."""
    source, train = config.get_calibration_inputs_fn, config.train_fn

    def train_unflattened(module: GraphModule) -> object:
        assert train is not None
        form.unflatten(module)
        return train(module)

    def flat_items(specs: tuple[ModelInputSpec, ...]) -> Iterable[Any]:
        assert source is not None
        items = source(specs)
        items = [items] if isinstance(items, Mapping | Recording) else items
        return (x if isinstance(x, Opening) or recording_in(x) else form.tensors(x) for x in items)

    form.flatten(model)
    config.get_calibration_inputs_fn = source and flat_items
    config.train_fn = train and train_unflattened


def _config_of(
    example: Sample,
    calibration: Iterable[Any] | None,
    train: TrainFn | None,
    options: dict[str, Any],
) -> NeutronRecipeConfig:
    known = [entry.name for entry in dataclasses.fields(NeutronRecipeConfig)]
    if unknown := sorted(options.keys() - known):
        raise Error(f"export has no option {unknown[0]!r}; it takes {', '.join(known)}")
    config = NeutronRecipeConfig(
        **{"input_spec": list(map(spec_of, example)), "fallback": "int8", **options}
    )
    if config.converter is None:
        config.converter = "open"
    if calibration is not None:
        if config.get_calibration_inputs_fn is not None:
            raise Error("pass calibration or get_calibration_inputs_fn, not both")
        config.get_calibration_inputs_fn = lambda _: calibration
    if train is not None:
        if config.train_fn is not None:
            raise Error("pass train or train_fn, not both")
        config.train_fn = train
    return config
