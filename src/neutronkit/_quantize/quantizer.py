"""The PT2E quantizer: static int8, as the NPU takes it."""

from collections.abc import Iterable

from torch.fx import GraphModule
from torchao.quantization.pt2e.quantizer import Quantizer

from neutronkit._base.target import NeutronTargetSpec, has_cpu_partitions
from neutronkit._fx.origins import pin_origin
from neutronkit._operators.rewrites import rewrite
from neutronkit._operators.rewrites.blocks import inline_blocks
from neutronkit._quantize.annotation import annotate
from neutronkit._quantize.float_requests import keep_named_layers
from neutronkit._quantize.meaning import respect_meanings
from neutronkit._quantize.meaning.glance import Evidence

# Where, in a module's meta, the start of the calibration data may be left for the quantizer.
FIRST_SAMPLES = "neutronkit_first_samples"
# And where a recipe says that it will close loops, which torchao's convert alone does not.
MAKES_LOOPS = "neutronkit_makes_loops"
# And a dict that has, or gets, the decisions that depend on those samples.
VERDICTS = "neutronkit_verdicts"


class NeutronQuantizer(Quantizer):  # type: ignore[misc]
    """Rewrites a captured model into operators that the NPU takes, and annotates those.

    `float_modules` are paths such as "features.3", or other names from the report: these layers,
    all inside them and their activations stay in float, and so on the CPU. With `fallback="int8"`
    it also quantizes what only a CPU partition takes. The quantizer keeps no state, and can serve
    any number of models.
    """

    def __init__(
        self,
        neutron_target_spec: NeutronTargetSpec,
        is_qat: bool = False,
        *,
        float_modules: Iterable[str] = (),
        fallback: str = "float",
    ) -> None:
        super().__init__()
        self.neutron_target_spec = neutron_target_spec
        self.is_qat = is_qat
        self._has_cpu = has_cpu_partitions(fallback)
        self.float_modules = (
            (float_modules,) if isinstance(float_modules, str) else (*float_modules,)
        )

    def transform_for_annotation(self, model: GraphModule) -> GraphModule:
        inline_blocks(model, keeps_grad_mode=self.is_qat)
        for node in model.graph.nodes:
            if node.op == "call_function":
                pin_origin(node)
        keep_named_layers(model, self.float_modules)
        makes_loops = model.meta.pop(MAKES_LOOPS, False) and not self.is_qat
        rewrite(model, trainable=self.is_qat, has_cpu=self._has_cpu, makes_loops=makes_loops)
        evidence = Evidence(model.meta.pop(FIRST_SAMPLES, ()), model.meta.pop(VERDICTS, {}))
        respect_meanings(
            model, evidence, self.neutron_target_spec.get_name(), has_cpu=self._has_cpu
        )
        return model

    def annotate(self, model: GraphModule) -> GraphModule:
        annotate(model, is_qat=self.is_qat, has_cpu=self._has_cpu)
        return model

    def validate(self, model: GraphModule) -> None:
        """Any model will do: what is not annotated runs in float."""
