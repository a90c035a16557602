"""Exports a model, and measures the file on samples that it was not calibrated on."""

import copy
import warnings
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import neutronkit as nk
from support.recipes import relative_error


@dataclass
class Checked:
    result: object
    warnings: list
    found: list  # Each output, over the samples.
    expected: list

    @property
    def errors(self):
        return list(map(relative_error, self.found, self.expected))

    @property
    def report(self):
        return self.result.report.to_dict()

    @property
    def fallbacks(self):
        return [fallback["operator"] for fallback in self.report["fallbacks"]]


def checked(model, make_sample, count=48, runs=24, **options):
    """`make_sample` gives a tuple of inputs."""
    calibration, samples = ([make_sample() for _ in range(n)] for n in (count, runs))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", nk.ExportWarning)
        result = nk.export(model.eval(), calibration[0], calibration, **options)
    loaded, reference = nk.load(result.buffer), copy.deepcopy(model)
    found = [loaded.run(*filter(torch.is_tensor, tree_leaves(sample))) for sample in samples]
    # With gradients, attention takes the path that is exported.
    expected = [[y.detach().numpy().copy() for y in tree_leaves(reference(*x))] for x in samples]
    messages = [str(w.message) for w in caught if w.category is nk.ExportWarning]
    columns = (
        [np.stack(column) for column in zip(*rows, strict=True)] for rows in (found, expected)
    )
    return Checked(result, messages, *columns)


def normal(*shapes):
    return lambda: tuple(torch.randn(shape) for shape in shapes)


def of_any_loudness(*shape):
    return lambda: (torch.randn(shape) * 10 ** (-2 * torch.rand(())),)
