"""A model file that a command runs on a data set, with what its export remembered."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from neutronkit import load
from neutronkit._cli.progress import progress
from neutronkit._data.dataset import Chunk, Dataset
from neutronkit._data.preprocessing import Preprocessing, Quantization
from neutronkit._errors import DataWarning, Error
from neutronkit._files import read_model_file
from neutronkit._pte import KernelCall, Method, is_pte, read_pte
from neutronkit._record import Record, read_record
from neutronkit._report.meters import RangeMeter
from neutronkit._tensors import Array


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.model = load(path)
        self.data = read_model_file(path)
        self.record: Record | None = None
        self._calibrated: list[Quantization | None] = [
            (info.scale, info.zero_point or 0) if info.scale and info.dtype == "int8" else None
            for info in self.model.inputs
        ]
        if is_pte(self.data):
            pte = read_pte(self.data)
            self.record = read_record(pte)
            self._calibrated = [
                known or _quantization_of(pte.main, index)
                for known, index in zip(self._calibrated, pte.main.inputs, strict=False)
            ]
        self._notes = self.record.notes if self.record else {}
        self.warnings: list[str] = []

    @property
    def class_names(self) -> list[str] | None:
        names = self._notes.get("classes")
        return list(map(str, names)) if isinstance(names, list) else None

    def preprocessing(self, given: Preprocessing) -> Preprocessing:
        """The export's, where the user does not say otherwise."""
        try:
            return given.over(self._notes.get("preprocessing", {}))
        except (TypeError, AttributeError) as error:
            raise Error(f"the export record's preprocessing is damaged: {error}") from error

    def run(self, dataset: Dataset, indices: Sequence[int]) -> Iterator[tuple[Chunk, list[Array]]]:
        """Each chunk with its runs' outputs. Warns at the end if the data was out of range."""
        meters = {i: RangeMeter(*known) for i, known in enumerate(self._calibrated) if known}
        with progress("Running", len(indices)) as advance:
            for chunk in dataset.chunks(indices):
                for position, meter in meters.items():
                    if dataset.conversions[position].gives_real_values:
                        meter.add(chunk.normalised[position], len(chunk.indices))
                yield chunk, self.model.run_batch(*chunk.inputs)
                advance(len(chunk.indices))
        for position, meter in meters.items():
            if mismatch := meter.mismatch():
                self.warn(
                    f"the data for input {position} does not look like the calibration set: "
                    f"{mismatch}. Check --mean, --std and --pixel-range"
                )

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        warnings.warn(message, DataWarning, stacklevel=2)


def _quantization_of(method: Method, value: int) -> Quantization | None:
    """What a float value is quantized with."""
    for call in method.calls:
        if isinstance(call, KernelCall) and "::quantize_per_tensor." in call.operator:
            match call.args[:1], [method.values[index] for index in call.args[1:4]]:
                case (source,), [float(scale), int(zero_point), -128] if source == value and scale:
                    return scale, zero_point
    return None
