"""Arguments and options that several commands share, and the parsing of their values."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from neutronkit._errors import Error

if TYPE_CHECKING:
    from neutronkit._data.preprocessing import Preprocessing


class ResizeMode(StrEnum):
    stretch = "stretch"
    crop = "crop"


File = Annotated[Path, Argument(metavar="FILE", help="A .pte file or an int8 .tflite file.")]
Weights = Annotated[
    Path | None, Option(metavar="FILE", help="The model's state dict: .pth, .pt or .safetensors.")
]
Classes = Annotated[
    Path | None, Option(metavar="FILE", help="The model's class names, in order, one to a line.")
]
Html = Annotated[
    Path | None, Option(metavar="FILE", help="Also write the report as one HTML page.")
]

Mean = Annotated[
    str | None,
    Option(metavar="M,...", help="Subtract this: one number, or one for each channel."),
]
Std = Annotated[str | None, Option(metavar="S,...", help="Then divide by this.")]
PixelRange = Annotated[
    str | None,
    Option(metavar="LOW,HIGH", help="What pixels 0 and 255 become before --mean. Default: 0,1."),
]
Resize = Annotated[
    ResizeMode | None,
    Option(help="Stretch images to the input's size (default), or crop them to its proportions."),
]
CropFraction = Annotated[
    float | None,
    Option(metavar="F", help="Crop to this part of the shorter side: 0.875 is 224 out of 256."),
]
Bgr = Annotated[bool, Option("--bgr", help="The model takes blue first, and the data has red.")]

MaxRam = Annotated[
    str | None, Option(metavar="SIZE", help="Fail if it needs more RAM: 200000, 512K or 1.5M.")
]
MaxFlash = Annotated[str | None, Option(metavar="SIZE", help="Fail if it needs more flash.")]
Strict = Annotated[bool, Option("--strict", help="Fail if any operator stays on the CPU.")]


def preprocessing(
    mean: str | None,
    std: str | None,
    pixel_range: str | None,
    resize: ResizeMode | None,
    crop_fraction: float | None,
    bgr: bool,
) -> "Preprocessing":
    from neutronkit._data.preprocessing import Preprocessing

    if crop_fraction is not None:
        if resize is ResizeMode.stretch:
            raise Error("--crop-fraction goes with --resize crop, not --resize stretch")
        resize = ResizeMode.crop
    return Preprocessing(
        pixel_range=_numbers("--pixel-range", pixel_range),
        mean=_numbers("--mean", mean),
        std=_numbers("--std", std),
        resize=resize.value if resize else None,
        crop_fraction=crop_fraction,
        bgr=bgr or None,
    )


def parse_size(option: str, text: str | None) -> int | None:
    """Bytes. K and M count in 1,024s, as they do in a linker script and a data sheet."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMG])i?)?B?", text.strip(), re.IGNORECASE)
    if not match:
        raise Error(f"{option}: expected a size such as 200000, 512K or 1.5M, found '{text}'")
    return int(float(match[1]) * (1 << 10 * " KMG".index((match[2] or " ").upper())))


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuses now what would fail, or destroy an input, only after all the work."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        target = Path(os.path.realpath(path))
        if str(target) in taken:
            raise Error(f"{path}: cannot be written: the command also uses it for something else")
        if target.exists() and not target.is_file():
            raise Error(f"{path}: cannot be written: it exists and is not a regular file")
        if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
            raise Error(f"{path}: cannot be written: its folder is missing or read-only")
        taken.add(str(target))


def _numbers(option: str, text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        return tuple(map(float, re.split(r"\s*,\s*|\s+", text.strip("()[] "))))
    except ValueError:
        raise Error(f"{option}: expected numbers with commas between, found '{text}'") from None
