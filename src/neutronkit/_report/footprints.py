"""The memory that each way of running a model takes, as the generated firmware has it."""

from collections.abc import Mapping

from neutronkit._firmware import footprint, model
from neutronkit._report.description import Footprint, Pool

_EXACT = {"model", "inputs", "outputs", "scratch", "planned pool"}


def executorch_footprint(pte: bytes) -> Footprint:
    return _labelled("executorch", footprint.executorch_footprint(model.executorch_model(pte)))


def direct_footprints(file: bytes) -> list[Footprint]:
    """None unless the model is a single partition."""
    try:
        return [_labelled("direct", footprint.direct_footprint(model.direct_model(file)))]
    except model.NotDirectError:
        return []


def tflite_micro_footprint(file_bytes: int, peak_bytes: int) -> Footprint:
    """The arena is at least what is in use at the peak; a planner may need more."""
    ram = [Pool("tensor arena, with NXP's scratch", peak_bytes, estimated=True)]
    left_out = "code, the stack and TFLite Micro's own tables"
    return Footprint("tflite_micro", [Pool("model", file_bytes)], ram, left_out)


def _labelled(form: str, sizes: footprint.Footprint) -> Footprint:
    def pools(parts: Mapping[str, int]) -> list[Pool]:
        return [Pool(name, nbytes, name not in _EXACT) for name, nbytes in parts.items()]

    return Footprint(form, pools(sizes.flash), pools(sizes.ram), sizes.left_out)
