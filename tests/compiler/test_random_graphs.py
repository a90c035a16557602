"""Random networks through the builder, the layout pass, TFLite and the open converter."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.random_graphs import Network, dequantize, quantize
from support.tflm import TfliteMicro

import neutronkit as nk


def run(network, outputs, channels_last):
    """The outputs in PyTorch's order, once they have been found equal to TFLite Micro's."""
    contents = network.to_tflite(outputs, channels_last)

    def moved(array, source, target):
        return np.moveaxis(array, source, target) if channels_last and array.ndim > 2 else array

    inputs = [moved(quantize(node.real, node.quantization), 1, -1) for node in network.inputs]
    results = nk.load(contents).run(*inputs)
    for ours, theirs in zip(results, TfliteMicro(contents, 4 << 20).run(*inputs), strict=True):
        assert_array_equal(ours, theirs, "against TFLite Micro", strict=True)
    return [moved(result, -1, 1) for result in results]


def check_network(seed):
    network = Network(seed)
    # With every value an output, nothing fuses, and each step can be judged by its own operands.
    stored = dict(zip(map(id, network.nodes), run(network, network.nodes, False), strict=True))
    for node in network.nodes:
        if node.meaning is None:
            continue
        operands = (dequantize(stored[id(x)], x.quantization) for x in node.operands)
        scale, zero_point = node.quantization
        exact = (node.meaning(*operands) / scale + zero_point).clamp(-128, 127).numpy()
        error = np.abs(stored[id(node)] - exact).max()
        assert error <= node.tolerance + 1e-3, f"{node.build.__qualname__} is {error} steps off"

    for channels_last in (False, True):
        results = run(network, network.outputs, channels_last)
        for node, result in zip(network.outputs, results, strict=True):
            assert_array_equal(result, stored[id(node)], f"{channels_last=}", strict=True)


# The last two have a hardswish whose results are all but zero.
@pytest.mark.parametrize("seed", [*range(200), 8145, 11645])
def test_random_network_is_exact_and_means_what_pytorch_does(seed):
    check_network(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(200, 5000))
def test_many_more_random_networks(seed):
    check_network(seed)
