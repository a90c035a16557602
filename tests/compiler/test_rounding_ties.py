"""A tie that is rounded the wrong way is one step off, and twenty layers magnify it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.tflite_builder import NONE, RELU, SAME, TfliteBuilder
from support.tflm import run_tflite_micro

import neutronkit as nk


@pytest.mark.parametrize("channels", [8, 32])
def test_twenty_stacked_convolutions_on_ties(isa, rng, channels):
    builder = TfliteBuilder()
    x = builder.input((1, 9, 9, channels), (1, 0))
    scale = {8: 1 / 8, 32: 1 / 16}[channels]  # Keeps the spread; a power of two makes the ties.
    for layer in range(20):
        weights = rng.integers(-1, 2, (channels, 3, 3, channels), np.int8)
        bias = rng.integers(-300, 300, channels, np.int32)
        x = builder.op(
            "CONV_2D",
            [x, builder.constant(weights, (scale, 0)), builder.constant(bias, (scale, 0))],
            padding=SAME,
            strideH=1,
            strideW=1,
            fusedActivationFunction=RELU if layer % 4 == 2 else NONE,
        )
    contents, inputs = builder.finish(x), builder.random_inputs(rng)
    (expected,) = run_tflite_micro(contents, *inputs)
    assert len(np.unique(expected)) > 30
    assert_array_equal(nk.load(contents).run(*inputs)[0], expected)
