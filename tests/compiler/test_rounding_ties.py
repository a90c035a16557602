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


@pytest.mark.parametrize(
    "opcode",
    ["FULLY_CONNECTED", "BATCH_MATMUL", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"],
)
def test_the_last_bits_of_a_product_of_scales_count(opcode):
    """Twice the result is -280.500004 steps, or -280.499995 if the scales multiply in float32."""
    b, is_convolution = TfliteBuilder(), "CONV" in opcode
    shape = (1, 1, 1, 1) if is_convolution else (1, 1)
    x = b.input(shape, (0.054833605885505676, 0))
    weights = b.constant(np.full(shape, 3, np.int8), (1 / 6, 0))
    bias = b.constant(np.zeros(1, np.int32), (x.scale / 6, 0))
    inputs, options = {
        "BATCH_MATMUL": ([x, weights], {"adjX": 0}),
        "MUL": ([x, weights], {}),
        "FULLY_CONNECTED": ([x, weights, bias], {"keepNumDims": 0}),
        "DEPTHWISE_CONV_2D": ([x, weights, bias], {"depthMultiplier": 1}),
        "TRANSPOSE_CONV": ([shape, weights, x, bias], {}),
    }.get(opcode, ([x, weights, bias], {}))
    options |= {"strideH": 1, "strideW": 1} if is_convolution else {}
    contents = b.finish(b.op(opcode, inputs, shape, (0.01935303770005703, 28), **options))
    value = np.full(shape, -99, np.int8)
    assert nk.load(contents).run(value)[0].item() == run_tflite_micro(contents, value)[0].item()
