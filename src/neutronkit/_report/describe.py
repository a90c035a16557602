"""Describes a model file of either format."""

from pathlib import Path

from neutronkit._errors import Error
from neutronkit._files import read_model_file
from neutronkit._loading import foreign_file_error, is_tflite
from neutronkit._pte import is_pte
from neutronkit._report.description import Description


def describe_file(path: Path) -> Description:
    data = read_model_file(path)
    try:
        if is_pte(data):
            from neutronkit._report.describe_pte import describe_pte

            return describe_pte(data)
        if not is_tflite(data):
            raise foreign_file_error(data)
        from neutronkit._report.describe_tflite import describe_tflite

        return describe_tflite(data)
    except Error as error:
        raise Error(f"{path}: {error}") from None
