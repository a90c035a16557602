"""What each value of the option `repair` spends. No clock is read, so results are repeatable."""

import dataclasses
from dataclasses import dataclass

from neutronkit._base.errors import Error
from neutronkit._quantize.repair.network import Network, shape_of

# A rough account of one core's time, in seconds. Only the proportions matter for "fast".
_A_MAC, _AN_ACTIVATION, _A_NODE_EXPORTED = 3e-11, 3e-9, 0.02
_PASSES_OF_CALIBRATION, _PASSES_OF_REPAIR = 1.5, 8
_FEWEST_SAMPLES = 16
_SECONDS_FOR_A_GOAL = 1
_MOST_ELEMENTS_HELD = 40_000_000  # Of the largest activation, over all samples.


@dataclass(frozen=True)
class Effort:
    most_samples: int
    seconds: float  # For each pass over the samples. With 0, what the rest of the export takes.
    probes: float  # Backward passes for each sample.
    share_ranged: float  # Of the activations: the noisiest get their range by its effect.
    least_share_rounded: float  # Of all noise, for weights to be rounded against their layer.
    block: int
    most_patches: int
    scales_tried: int
    enough: tuple[float, ...]  # The settings to try of `equalize`,
    wariness: tuple[float, ...]  # and of `Effects.choose`.
    ranges_tuned: int  # So many are then moved by trial.

    def samples(self, network: Network, calibrated: int) -> int:
        """How many to take, of the `calibrated` that there were."""
        largest = max(shape_of(node).numel() for node in network.activations)
        held = _MOST_ELEMENTS_HELD * (3 if self.seconds else 1) // largest
        most = min(self.most_samples, self.affordable(network, calibrated), held)
        return max(_FEWEST_SAMPLES, most)

    def affordable(self, network: Network, calibrated: int) -> int:
        """How many samples one pass has time for."""
        sizes = [shape_of(node).numel() for node in network.activations]
        macs = sum(shape_of(n).numel() * x.shape[1:].numel() for n, x in network.layers.items())
        one_pass = macs * _A_MAC + sum(sizes) * _AN_ACTIVATION
        rest = (
            len(network.nodes) * _A_NODE_EXPORTED + calibrated * _PASSES_OF_CALIBRATION * one_pass
        )
        return int((self.seconds or rest / _PASSES_OF_REPAIR) / one_pass)


FAST = Effort(256, 0, 0.5, 0.34, 0.002, 288, 2048, 8, (0.2,), (0.05,), 0)
_BEST = Effort(1024, 4, 4, 1, 0.0001, 1152, 16384, 32, (0.2, 0.05, 1), (0.3, 0.05, 0.005), 8)


def effort_of(repair: str) -> Effort | None:
    efforts = {"off": None, "fast": FAST, "best": _BEST}
    if not isinstance(repair, str) or repair not in efforts:
        raise Error(f'repair must be "off", "fast" or "best", not {repair!r}')
    return efforts[repair]


def for_a_goal(effort: Effort) -> Effort:
    """An error that is promised has to be measured on more samples."""
    return dataclasses.replace(
        effort,
        most_samples=_BEST.most_samples,
        seconds=max(effort.seconds, _SECONDS_FOR_A_GOAL),
        probes=max(effort.probes, 1),
    )
