"""What a command hands back, and how that or its failure becomes output and an exit status."""

import contextlib
import json
import math
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from neutronkit._errors import DataWarning, ExportWarning
from neutronkit._report.text import Section, printable, render

CHECK_FAILED = 1
BAD_INPUT = 2


@dataclass(frozen=True)
class Outcome:
    data: Mapping[str, object]  # What --json prints.
    sections: Sequence[Section]  # What people see.
    failures: Sequence[str] = ()  # Checks and budgets that failed.


def show(outcome: Outcome, warned: Sequence[str], *, as_json: bool) -> None:
    if as_json:
        _print_json({**outcome.data, "warnings": list(warned), "failures": list(outcome.failures)})
    else:
        print(render(outcome.sections, sys.stdout if sys.stdout.isatty() else None), flush=True)


def conclude(outcome: Outcome) -> int:
    """Says what failed, and returns the exit status."""
    for failure in outcome.failures:
        print(f"failed: {printable(failure)}", file=sys.stderr)
    return CHECK_FAILED if outcome.failures else 0


def refuse(message: str, *, as_json: bool) -> int:
    """Reports bad input and returns the exit status."""
    if as_json:
        _print_json({"error": message})
    print(f"error: {printable(message)}", file=sys.stderr)
    return BAD_INPUT


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keeps this package's warnings and prints them last, where they are seen.

    Those of other packages are for programmers who call them, and are dropped.
    """
    messages: list[str] = []

    def collect(message: Warning | str, category: type[Warning], *_: object) -> None:
        if issubclass(category, ExportWarning | DataWarning) and str(message) not in messages:
            messages.append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", ExportWarning)
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = collect  # type: ignore[assignment]
        try:
            yield messages
        finally:
            for message in messages:
                print(f"warning: {printable(message)}", file=sys.stderr)


@contextlib.contextmanager
def stdout_reserved() -> Iterator[None]:
    """Sends whatever a user's model or a native library prints to stderr, so that JSON parses."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def _print_json(data: Mapping[str, object]) -> None:
    print(json.dumps(_finite(data), indent=2 if sys.stdout.isatty() else None), flush=True)


def _finite(value: object) -> object:
    """JSON has no NaN or infinity: they become null."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return value
