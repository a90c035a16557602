"""Finds the samples in a folder: their kind, their order and their sub-folders."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neutronkit._errors import Error

Kind = Literal["image", "array", "raw"]

_IMAGE_SUFFIXES = ".png .jpg .jpeg .jfif .bmp .gif .pgm .ppm .pbm .tif .tiff .webp"
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_IMAGE_SUFFIXES.split(), "image"),
    **dict.fromkeys((".bin", ".raw", ".dat", ".data", ".rgb", ".pcm"), "raw"),
    ".npy": "array",
}
_NEVER_DATA = (".txt", ".md", ".csv", ".json", ".yaml", ".yml", ".xml", ".ini", ".db", ".py")


@dataclass(frozen=True)
class Listing:
    kind: Kind
    files: list[Path]  # Sorted.
    groups: list[str] | None  # The sub-folder of each file, if they all have one.
    empty_groups: list[str]  # Sub-folders with no sample.
    skipped: list[Path]


def kind_of(path: Path, raw_sizes: set[int]) -> Kind | None:
    """By the suffix; a file with an unknown one is raw data if it has one of `raw_sizes`."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix in _NEVER_DATA:
        return None
    return _KINDS.get(suffix) or ("raw" if path.stat().st_size in raw_sizes else None)


def list_folder(folder: Path, raw_sizes: set[int]) -> Listing:
    """The samples are the files of the commonest kind and place; the others are strays."""
    found: defaultdict[tuple[Kind, bool], list[Path]] = defaultdict(list)
    paths = list(_walk(folder, ()))
    for path in paths:
        if kind := kind_of(path, raw_sizes):
            found[kind, path.parent != folder].append(path)
    if not found:
        seen = f"{len(paths):,} other files, such as {paths[0].name}" if paths else "nothing"
        raise Error(f"{folder}: expected images, .npy files or raw .bin files, found {seen}")
    (kind, grouped), files = max(found.items(), key=lambda item: len(item[1]))
    groups = [path.relative_to(folder).parts[0] for path in files] if grouped else None
    subfolders = {entry.name for entry in _visible(folder) if entry.is_dir()}
    return Listing(
        kind=kind,
        files=files,
        groups=groups,
        empty_groups=sorted(subfolders.difference(groups)) if groups else [],
        skipped=sorted(set(paths).difference(files)),
    )


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [
                entry
                for entry in entries
                if not entry.name.startswith(".") and entry.name not in ("__MACOSX", "__pycache__")
            ]
    except OSError as error:
        raise Error(f"{folder}: cannot be read: {error.strerror}") from None
    return sorted(visible, key=lambda entry: entry.name)


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # A symbolic link that leads back up.
        return
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _walk(Path(entry.path), (*ancestors, real))
        else:
            yield Path(entry.path)
