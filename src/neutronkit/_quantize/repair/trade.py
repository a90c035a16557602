"""The trade between error and time, among the plans that were tried for an error goal."""

import math
from collections.abc import Iterable, Sequence

from neutronkit._formats.record import TradePoint
from neutronkit._quantize.repair.network import Network

_MARGIN, _MARGIN_WITH_STATE = 0.85, 0.6
_CLEARLY_LESS = 0.97


def aim_for(goal: float, network: Network) -> float:
    """Other data will have other errors, the more so where one run hands its errors to the next."""
    return goal * (_MARGIN_WITH_STATE if network.writes else _MARGIN)


def quickest(trials: Sequence[TradePoint], aim: float) -> int:
    """The position of the quickest that meets the aim, or else of the most accurate."""
    enough = max(aim, min(trial.error for trial in trials))
    good = (trial for trial in trials if trial.error <= enough)
    return trials.index(min(good, key=lambda trial: trial.added_seconds))


def trade_of(chosen: TradePoint, trials: Iterable[TradePoint]) -> list[TradePoint]:
    """The chosen one, then those of another time that are clearly better than every quicker one."""
    front: list[TradePoint] = []
    for trial in sorted(trials, key=lambda each: (each.added_seconds, each.error)):
        if not front or trial.error < _CLEARLY_LESS * front[-1].error:
            front.append(trial)
    seconds, close = chosen.added_seconds, 1 - _CLEARLY_LESS
    return [
        chosen,
        *(x for x in front if not math.isclose(x.added_seconds, seconds, rel_tol=close)),
    ]
