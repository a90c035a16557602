"""The hooks that a recipe puts around torchao's prepare, calibrate or train, and convert."""

import difflib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from executorch.export import QuantizationRecipe
from torch import Tensor, nn
from torch.fx import GraphModule

from neutronkit._base.errors import Error, ExportWarning, warn
from neutronkit._base.recordings import Opening
from neutronkit._base.tensors import Quantization
from neutronkit._formats.record import Repairs
from neutronkit._fx import graphs
from neutronkit._fx.nodes import is_tensor, tensor_of
from neutronkit._fx.origins import has_origin, pin_origin
from neutronkit._fx.torch_private import GUARDS_MODULE
from neutronkit._operators.rewrites.blocks import inline_blocks
from neutronkit._quantize import batch_norm, batch_size, calibration, training, training_only
from neutronkit._quantize.attributes import declare_state
from neutronkit._quantize.closing import close_loops
from neutronkit._quantize.float_requests import names_in
from neutronkit._quantize.floors import lower_floors
from neutronkit._quantize.inputs import (
    CalibrationFn,
    DeclaredInputs,
    ModelInputSpec,
    Sample,
    TrainFn,
    spec_of,
)
from neutronkit._quantize.meaning.glance import Verdicts
from neutronkit._quantize.meaning.masks import masking_inputs
from neutronkit._quantize.models import in_evaluation_mode
from neutronkit._quantize.observers import observe_weights_once
from neutronkit._quantize.quantizer import FIRST_SAMPLES, MAKES_LOOPS, VERDICTS
from neutronkit._quantize.repair.repairer import Repairer, RepairOptions

Activations = dict[str, Quantization]
# Where, in a module's meta, its repair is left for whoever looks before it is converted.
REPAIRED = "neutronkit_repaired"


def _restore(module: nn.Module, start_state: dict[str, Tensor]) -> None:
    """Puts the state back to its start, and cuts it off from earlier gradients."""
    for path, start in start_state.items():
        if (state := graphs.attribute(module, path)) is not None:
            state.detach_().copy_(start.detach())


@dataclass
class _Progress:
    """What the hooks pass to each other while one method is quantized."""

    name: str = "forward"
    model: nn.Module | None = None
    specs: tuple[ModelInputSpec, ...] = ()
    start_state: dict[str, Tensor] = field(default_factory=dict)
    prepared: nn.Module = field(default_factory=nn.Module)  # With its observers.
    data: Iterable[Sample] | None = None
    monitor: calibration.Monitor = field(default_factory=lambda: calibration.Monitor(()))
    repairer: Repairer | None = None
    repairs: Repairs = field(default_factory=Repairs)
    verdicts: Verdicts = field(default_factory=dict)

    def reset(self) -> None:
        _restore(self.prepared, self.start_state)

    def resetting(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Whoever runs the samples has finished with one before asking for the next."""
        for sample in samples:
            if isinstance(sample, Opening):
                self.reset()
                if self.repairer:
                    self.repairer.restart()
            yield sample


@dataclass
class QuantizationHooks:
    """The hooks are its methods, in the order in which they run for each exported method."""

    quantizer: Any
    is_qat: bool
    train_fn: TrainFn | None = None
    get_calibration_inputs_fn: CalibrationFn | None = None
    declared: DeclaredInputs | None = None
    float_modules: Sequence[str] = ()
    repair: RepairOptions = field(default_factory=RepairOptions)
    makes_loops: bool = False  # Of long recurrences. Only our own lowering takes them.
    # By method name. Lowering takes the entries away, so that nothing outlives an export.
    activations: dict[str, Activations] = field(default_factory=dict)
    repairs: dict[str, Repairs] = field(default_factory=dict)
    _method: _Progress = field(default_factory=_Progress)
    _known_names: set[str] = field(default_factory=set)
    _methods_to_come: int = 0

    def __post_init__(self) -> None:
        if self.repair.error_goal and (self.is_qat or self._is_on_noise):
            raise Error(
                "error_goal is for post-training quantization with calibration data, and this "
                f"export {'trains' if self.is_qat else 'has none'}"
            )
        if self.train_fn is not None and not self.is_qat:
            message = "train_fn will not be called: it is for QAT, and this export is PTQ."
            warn(message, ExportWarning)
        if self.is_qat and not getattr(self.quantizer, "is_qat", True):
            warn(
                "The quantizer was made with is_qat=False, so training will not see quantization.",
                ExportWarning,
            )

    @property
    def _is_on_noise(self) -> bool:
        return self.get_calibration_inputs_fn in (None, calibration.get_random_calibration_inputs)

    def recipe(self) -> QuantizationRecipe:
        calibrates = self.get_calibration_inputs_fn is not None and not self.is_qat
        return QuantizationRecipe(
            quantizers=[self.quantizer],
            is_qat=self.is_qat,
            calibration_inputs_fn=self.calibration_inputs if calibrates else None,
            train_fn=self.train if self.is_qat else None,
            pre_prepare_passes=[self.before_prepare],
            post_prepare_passes=[self.after_prepare],
            pre_convert_passes=[self.before_convert],
            post_convert_passes=[self.after_convert],
        )

    def survey(self, model: nn.Module) -> nn.Module:
        """Sees the model of every method before the first is captured."""
        if self._method.model is not None:  # The export before this one failed.
            self._method, self._known_names, self._methods_to_come = _Progress(), set(), 0
        self._known_names |= graphs.module_paths(model)
        self._methods_to_come += 1
        return model

    def before_capture(self, method_name: str, model: nn.Module) -> None:
        """QAT too is captured in evaluation mode, in which no operator is random."""
        self._method = _Progress(method_name, in_evaluation_mode(model))
        _check_module_names(model)
        if self.declared:
            declare_state(model, self.declared.specs)

    def before_prepare(self, module: GraphModule) -> GraphModule:
        method = self._method
        _check_is_float32(module)
        examples = graphs.example_inputs(module)
        if method.name == "forward" and self.declared:
            self.declared.check([examples])
        method.specs = tuple(map(spec_of, examples))

        _remove_bookkeeping(module)
        inline_blocks(module, keeps_grad_mode=self.is_qat)
        for node in module.graph.nodes:
            if node.op == "call_function":
                pin_origin(node)
        self._check_float_modules(module)
        if self.is_qat:
            if method.model is not None:
                batch_size.release(module, method.model, method.specs)
            training_only.keep_for_training(module)
        else:
            training_only.remove(module)
        batch_norm.fold(module, self.float_modules, for_training=self.is_qat)
        method.start_state = {
            path: graphs.attribute(module, path).clone()
            for path in graphs.mutated_attributes(module)
        }
        if self.get_calibration_inputs_fn is not None:
            method.data = data = calibration.CalibrationData(self.calibration_inputs())
            module.meta[FIRST_SAMPLES] = tuple(data.first)
        module.meta[MAKES_LOOPS] = self.makes_loops
        module.meta[VERDICTS] = method.verdicts
        return _tidied(module)

    def _check_float_modules(self, module: GraphModule) -> None:
        """A name may be of any method, so this waits for the last."""
        self._known_names |= names_in(module)
        self._methods_to_come -= 1
        if self._methods_to_come > 0:
            return
        known, self._known_names, self._methods_to_come = self._known_names, set(), 0
        if absent := set(self.float_modules) - known:
            alike = difflib.get_close_matches(min(absent), known)
            raise Error(
                f"float_modules names {min(absent)!r}, which is not among the model's "
                "named_modules(), nor a layer's name in the report"
                + (f"; did you mean {' or '.join(map(repr, alike))}?" if alike else "")
            )

    def after_prepare(self, module: GraphModule) -> GraphModule:
        module.meta.pop(FIRST_SAMPLES, None)  # If the quantizer was not ours.
        module.meta.pop(MAKES_LOOPS, None)
        module.meta.pop(VERDICTS, None)
        self._method.monitor = calibration.Monitor(self._method.specs, masking_inputs(module))
        module.register_forward_pre_hook(self._method.monitor, with_kwargs=True)
        self._method.prepared = module
        if self.is_qat:
            training.make_trainable(module)
        else:
            module.requires_grad_(False)
            observe_weights_once(module)
            if not (self.repair.is_idle or self._is_on_noise):
                self._method.repairer = Repairer(module, self.repair)
        return module

    def calibration_inputs(self) -> Iterator[Sample]:
        if self._method.data is not None:
            return self._method.resetting(self._method.data)
        source = self.get_calibration_inputs_fn or calibration.get_random_calibration_inputs
        return calibration.batches(source(self._method.specs), self._method.specs)

    def train(self, module: GraphModule) -> None:
        monitor = self._method.monitor
        if self.get_calibration_inputs_fn is not None:
            training.calibrate(module, self.calibration_inputs())
            if monitor.calls == 0:
                monitor.check()
            lower_floors(module)
        if self.train_fn is not None:
            training.set_mode(module, training=True)
            self._method.reset()
            vars(module)["reset"] = functools.partial(_restore, module, self._method.start_state)
            try:
                with torch.enable_grad():
                    self.train_fn(module)
            except RuntimeError:
                batch_size.explain_failure(module, monitor.latest, self._method.specs)
                raise
            del vars(module)["reset"]
        if monitor.calls == 0:
            training.calibrate(module, self.calibration_inputs())
        training.set_mode(module, training=False)

    def before_convert(self, module: GraphModule) -> GraphModule:
        self._method.monitor.check()
        if self.is_qat:
            training.make_exportable(module)
        self._method.reset()
        _check_ranges(module)
        lower_floors(module)
        if self._method.repairer and (repaired := self._method.repairer.repair(_tidied(module))):
            module.meta[REPAIRED], self._method.repairs = repaired, repaired.account
        return _tidied(module)

    def after_convert(self, module: GraphModule) -> GraphModule:
        method, self._method = self._method, _Progress()
        self.activations[method.name] = activations_of(module)
        close_loops(module)
        if method.name != "forward":
            _prefix_constants(module, method.name)
        self.repairs[method.name] = replace(method.repairs, verdicts=method.verdicts)
        module.meta.pop(REPAIRED, None)
        return module


def activations_of(converted: GraphModule) -> Activations:
    quantize = torch.ops.quantized_decomposed.quantize_per_tensor.default
    return {
        node.args[0].name: (node.args[1], node.args[2])
        for node in converted.graph.find_nodes(op="call_function", target=quantize)
        if torch.int16 not in node.args
    }


def _check_module_names(model: nn.Module) -> None:
    """torch.fx writes them into Python source as they are."""
    for path in (*graphs.module_paths(model), *model.state_dict()):
        if '"' in path or "\\" in path or not path.isprintable():
            raise Error(
                f"the model has an attribute named {path!r}, and torch.export takes no quote, "
                "backslash or control character in a name. Rename it"
            )


def _check_is_float32(module: GraphModule) -> None:
    if graphs.is_quantized(module):
        is_ours = any(map(has_origin, module.graph.nodes))
        route = ", or lower this one with executorch.export.export and a Neutron recipe"
        raise Error(
            f"the model is quantized already{'' if is_ours else ', and not for this NPU'}. "
            f"Pass the float model that it was made from{route if is_ours else ''}."
        )
    inputs = (node for node in module.graph.nodes if node.op in ("placeholder", "get_attr"))
    tensors = [tensor_of(node) for node in inputs if is_tensor(node) and node.users]
    dtypes = {tensor.dtype for tensor in tensors if tensor.is_floating_point()}
    if dtypes and torch.float32 not in dtypes:
        raise Error(
            f"the model is in {dtypes.pop()}, and only torch.float32 is quantized. Call .float() "
            "on the nn.Module and on its example inputs, and export that."
        )


def _remove_bookkeeping(module: GraphModule) -> None:
    """Removes the input shape checks, and the batch counters of a graph captured in training."""
    for node in list(module.graph.nodes):
        counts_batches = node.target is torch.ops.aten.add_.Tensor and str(
            node.args[0].target
        ).endswith("num_batches_tracked")
        if (counts_batches or node.target == GUARDS_MODULE) and not node.users:
            module.graph.erase_node(node)


def _tidied(module: GraphModule) -> GraphModule:
    module.graph.eliminate_dead_code()
    module.recompile()
    return module


def _check_ranges(module: GraphModule) -> None:
    for node in module.graph.find_nodes(op="call_module"):
        observer = module.get_submodule(node.target)
        observer = getattr(observer, "activation_post_process", observer)
        bounds = [getattr(observer, name, None) for name in ("min_val", "max_val")]
        if any(b is not None and not (b.numel() and b.isfinite().all()) for b in bounds):
            source = node.args[0]
            raise Error(
                f"{graphs.module_path(source) or source.name} has no finite range to quantize to: "
                "it gave NaN or infinity, or its observer was never enabled"
            )


def _prefix_constants(module: GraphModule, method_name: str) -> None:
    """torchao numbers each method's constants from 0, and partitioners get them in one dict."""
    mutated = graphs.mutated_attributes(module)
    for node in module.graph.find_nodes(op="get_attr"):
        value = graphs.attribute(module, node.target)
        if isinstance(value, Tensor) and node.target not in mutated:
            name = "_".join("".join(c if c.isalnum() else " " for c in method_name).split())
            node.target = graphs.place(module, f"method_{name}.{node.target}", value)
    module.recompile()
