"""Keeps a bounded, random share of the calibration data, and sets part of that aside."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from neutronkit._fx import graphs
from neutronkit._fx.torch_private import tree_leaves
from neutronkit._quantize.repair.effort import Effort
from neutronkit._quantize.repair.network import Batch, Network, shape_of

_MOST_SAMPLES, _MOST_BYTES = 1024, 96 << 20
LONGEST_CLIP, _FEWEST_CLIPS = 32, 8
_MOST_RUNS = 8
_FEWEST_ROWS = 8
_SHARE_SET_ASIDE = 4  # One in so many.
_ACTIVATIONS_OF_A_BATCH = 30_000_000

# A sample's inputs, and the state that it found, by their nodes' targets.
_Kept = dict[str, Tensor]


class _KeptOpening(_Kept):
    """The first frame of a recording: no state passes to it from the sample before."""


@dataclass(frozen=True)
class Samples:
    """A run is a list of batches, each of which is the next step for its samples.

    A batch may lack the last samples of the one before, whose recordings have ended.
    """

    fitted: Sequence[Sequence[Batch]]
    set_aside: Sequence[Sequence[Batch]]
    # For a model with state, the first recordings from their starts: errors may build up in them.
    unbroken: Sequence[Sequence[Batch]]
    are_streams: bool  # Those are all one recording, played from several places.

    @property
    def batches(self) -> list[Batch]:
        """The fitted samples, each with the state that it had in float."""
        return list(map(joined, self.fitted))


def joined(steps: Sequence[Batch]) -> Batch:
    if len(steps) == 1:
        return steps[0]
    return {node: torch.cat([step[node] for step in steps]) for node in steps[0]}


def count_of(batches: Sequence[Batch]) -> int:
    return sum(len(next(iter(batch.values()))) for batch in batches)


class Reservoir:
    """A forward pre-hook. For a model with state it keeps clips: samples that follow each other."""

    def __init__(self, module: GraphModule) -> None:
        self._inputs = [str(node.target) for node in module.graph.find_nodes(op="placeholder")]
        self._state = sorted(graphs.mutated_attributes(module))
        self._length = LONGEST_CLIP if self._state else 1
        self._clips: list[list[_Kept]] = []
        self._open: list[_Kept] | None = None
        self._opening: list[_Kept] = []
        self._random = random.Random(0)
        self._kind: type[_Kept] = dict
        self.seen = 0

    def restart(self) -> None:
        """The next sample opens a recording."""
        self._kind = _KeptOpening

    def __call__(self, module: GraphModule, args: Any, kwargs: Any) -> None:
        self.add(tree_leaves((args, kwargs)), {p: graphs.attribute(module, p) for p in self._state})

    def add(self, inputs: Sequence[Any], state: Mapping[str, Tensor]) -> None:
        values = {**dict(zip(self._inputs, inputs, strict=False)), **state}
        values = {name: x for name, x in values.items() if isinstance(x, Tensor)}
        number, position = divmod(self.seen, self._length)
        self.seen += 1
        kind, self._kind = self._kind, dict
        room = min(_MOST_SAMPLES, _MOST_BYTES // (sum(x.nbytes for x in values.values()) or 1))
        if position == 0:
            clips = max(_FEWEST_CLIPS, room // self._length)
            place = number if number < clips else self._random.randrange(number + 1)
            self._open = [] if place < clips else None
            if self._open is not None:
                self._clips[place : place + 1] = [self._open]
        if self._open is not None:
            self._open.append(kind({name: x.detach().clone() for name, x in values.items()}))
            if self._state and self.seen <= room:
                self._opening.append(self._open[-1])

    def take(self, network: Network, effort: Effort) -> Samples | None:
        """None if there are too few to set any aside."""
        most = effort.samples(network, self.seen)
        kept = [sample for clip in self._clips for sample in clip]
        first = next(iter(kept[0].values())) if kept else torch.empty(0)
        if len(kept) < 2 or len(kept) * (len(first) if first.ndim > 1 else 1) < _FEWEST_ROWS:
            return None
        length = max(1, min(self._length, min(most, len(kept)) // _FEWEST_CLIPS))
        clips = [
            clip[start : start + length]
            for clip in self._clips
            for start in range(0, len(clip) - length + 1, length)
        ]
        clips = random.Random(0).sample(clips, min(len(clips), max(2, most // length)))
        aside = max(1, len(clips) // _SHARE_SET_ASIDE)
        runs, are_streams = self._long_runs(most, effort.affordable(network, self.seen))
        return Samples(
            _runs(network, clips[aside:], 2),
            _runs(network, clips[:aside], 2),
            _runs(network, runs, 1) if runs else [],
            are_streams,
        )

    def _long_runs(self, longest: int, most: int) -> tuple[list[list[_Kept]], bool]:
        """A single stream is played from several places, and on from its start where it ends."""
        stream = self._opening[:longest]
        if len(stream) <= LONGEST_CLIP or len(_by_recording(stream)) > 1:
            return [stream] * bool(stream), False
        count, start = max(1, min(_MOST_RUNS, most // len(stream))), stream[0]
        frames = [
            {**start, **{x: frame[x] for x in self._inputs if x in frame}} for frame in stream
        ]
        places = (len(frames) * number // count for number in range(count))
        return [frames[place:] + frames[:place] for place in places], True


def _runs(network: Network, clips: Sequence[Sequence[_Kept]], fewest: int) -> list[list[Batch]]:
    clips = sorted((part for clip in clips for part in _by_recording(clip)), key=len, reverse=True)
    sources = [n for n in network.nodes if n.op != "call_module" and n.target in clips[0][0]]
    size = sum(shape_of(node).numel() for node in network.activations) * min(
        len(clips[0]), LONGEST_CLIP
    )
    count = max(1, min(_ACTIVATIONS_OF_A_BATCH // max(size, 1), math.ceil(len(clips) / fewest)))
    return [
        [
            {node: torch.stack([sample[str(node.target)] for sample in step]) for node in sources}
            for padded in itertools.zip_longest(*clips[start : start + count])
            for step in [list(filter(None, padded))]
        ]
        for start in range(0, len(clips), count)
    ]


def _by_recording(clip: Sequence[_Kept]) -> list[Sequence[_Kept]]:
    cuts = [at for at, sample in enumerate(clip) if at == 0 or isinstance(sample, _KeptOpening)]
    return [clip[start:stop] for start, stop in itertools.pairwise([*cuts, len(clip)])]
