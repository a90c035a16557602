"""What the report says of repair, of wider layers and of the error goal."""

import dataclasses
from typing import Any

from neutronkit._base.text import Section, format_count, format_seconds, format_share
from neutronkit._formats.record import Repairs, TradePoint

_MOST_LAYERS_NAMED = 8


def repair_keys(repairs: Repairs) -> dict[str, Any]:
    repair = {
        "kept": list(repairs.kept),
        "samples": repairs.samples,
        "errors_before": list(repairs.errors_before),
        "errors_after": list(repairs.errors_after),
    }
    goal = repairs.trade and {
        "goal": repairs.error_goal,
        "is_met": not repairs.shortfall(),
        **dataclasses.asdict(repairs.trade[0]),
        "wide": [{"layer": layer, "dtype": dtype} for layer, dtype in _wide_layers(repairs)],
        "trade": [dataclasses.asdict(trial) for trial in by_time(repairs)],
    }
    return {"repair": repair if repairs.samples else None, "error_goal": goal or None}


def repair_rows(repairs: Repairs) -> list[tuple[str, str]]:
    if not (repairs.samples and repairs.kept):
        return []
    before, after = (format_share(max(x)) for x in (repairs.errors_before, repairs.errors_after))
    kinds = ", ".join((*repairs.kept, *["wider layers"] * bool(repairs.wide)))
    samples = format_count(repairs.samples, "sample")
    return [("Repair", f"error from {before} to {after} on {samples} set aside: {kinds}")]


def goal_sections(repairs: Repairs) -> list[Section]:
    if not repairs.trade:
        return []
    rows = [
        (
            str(trial.tensors),
            format_seconds(trial.added_seconds) if trial.tensors else "none",
            format_share(trial.error),
            "this file" * (trial is repairs.trade[0]),
        )
        for trial in by_time(repairs)
    ]
    notes = [
        "Errors are simulated on calibration data, and its worse part counts. Times are estimates."
    ]
    if wide := [f"{layer} ({dtype})" for layer, dtype in _wide_layers(repairs)]:
        more = len(wide) - _MOST_LAYERS_NAMED
        named = ", ".join(wide[:_MOST_LAYERS_NAMED]) + f" and {more} more" * (more > 0)
        notes.append(f"Changed for the goal: {named}.")
    verdict = "not met" if repairs.shortfall() else "met"
    title = f"Error goal of {format_share(repairs.error_goal)}: {verdict}"
    return [Section(title, rows, ("wide tensors", "added time", "error", ""), notes)]


def by_time(repairs: Repairs) -> list[TradePoint]:
    return sorted(repairs.trade, key=lambda trial: trial.added_seconds)


def _wide_layers(repairs: Repairs) -> list[tuple[str, str]]:
    return list(dict.fromkeys((each.layer, each.dtype) for each in repairs.wide))
