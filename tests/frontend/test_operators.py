"""Each operator, in each way of writing it, is delegated and computes what PyTorch does."""

import functools
from pathlib import Path

import pytest
import torch
from support.exported import Bundle, assert_close, check_partitions, export
from support.operator_cases import FAMILIES

from neutronkit import _operator_table

CASES = [(family, name) for family in FAMILIES for name in family()]


@functools.cache
def exported(family):
    torch.manual_seed(0)
    return export(Bundle(family()))


@functools.cache
def results(family):
    return exported(family).run(), exported(family).model.outputs_by_case()


@pytest.mark.parametrize(("family", "name"), CASES)
def test_operator_is_delegated_and_matches_pytorch(family, name):
    refusals = exported(family).refusals
    assert not [str(r) for r in refusals if r.source.module.split(".")[1:2] == [name]]
    outputs, places = results(family)
    on_device, quantized, in_float = (each[places[name]] for each in outputs)
    assert_close(on_device, quantized, 2, exported(family).output_scales[places[name]])
    assert_close(on_device, in_float, 8)


@pytest.mark.parametrize("family", FAMILIES)
def test_family_is_one_partition_that_equals_tflite_micro(family, rng):
    assert len(exported(family).partitions) == 1
    assert exported(family).cpu_operators() == []
    check_partitions(exported(family), rng)


def test_operator_page_is_up_to_date():
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    assert _operator_table.update_page(page) == page, "regenerate it as its last section says"
