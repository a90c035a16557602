"""Random instances of every builtin, against the kernels that define them."""

import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.testing import assert_array_equal
from support.builtin_cases import CASES, random_model
from support.tflm import TfliteMicro

import neutronkit as nk
from neutronkit import _core


def run_litert_reference(contents, inputs):
    interpreter = Interpreter(
        model_content=contents, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]


def check_case(name, seed):
    contents, inputs = random_model(name, seed)
    if CASES[name][1] == "micro":
        expected = TfliteMicro(contents, 1 << 20).run(*inputs)
    else:
        expected = run_litert_reference(contents, inputs)
    for ours, theirs in zip(nk.load(contents).run(*inputs), expected, strict=True):
        assert_array_equal(ours, theirs, f"seed {seed}", strict=True)


@pytest.mark.parametrize("name", CASES)
def test_builtin_equals_its_reference_kernel(name):
    for seed in range(25):
        check_case(name, seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_builtin_equals_its_reference_kernel_at_length(name, isa):
    for seed in range(25, 500):
        check_case(name, seed)


def test_every_builtin_has_a_case():
    assert {name.split("-")[0] for name in CASES} == set(_core.supported_builtins())
