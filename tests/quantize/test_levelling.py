"""For an error goal, a layer whose input is now loud and now quiet can stay on the NPU."""

import numpy as np
import pytest
import torch
from support.checked import checked, of_any_loudness
from support.firmware import firmware
from support.recipes import Function, relative_error
from torch import nn

import neutronkit as nk

GOAL = 0.04


def normalized(**layers):
    """Quiet inputs count as much as loud ones."""

    def forward(self, x):
        y = sum(self.get_submodule(name)(x) for name in layers)
        return nn.functional.layer_norm(y, y.shape[1:], eps=1e-12)

    for layer in layers.values():
        if layer.bias is not None:
            layer.bias.data *= 0.02
    return Function(forward, **layers)


def levelled(outcome):
    wide = outcome.report["error_goal"]["wide"]
    return {each["layer"] for each in wide if each["dtype"] == "levelled int8"}


def linear():
    torch.manual_seed(0)
    return normalized(a=nn.Linear(256, 128))


@pytest.fixture(scope="module")
def exported():
    return checked(linear(), of_any_loudness(1, 256), error_goal=GOAL)


def test_the_layer_meets_the_goal_on_the_npu(exported):
    assert levelled(exported) == {"a"}
    assert exported.errors[0] < GOAL < 0.1 < exported.report["error_goal"]["trade"][0]["error"]
    assert exported.report["npu_mac_share"] == 1
    assert exported.warnings == []


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: {"a": nn.Conv1d(64, 64, 5, padding=2, bias=False)}, (1, 64, 4)),
        (lambda: {"a": nn.Conv2d(64, 32, 3, groups=2)}, (1, 64, 5, 5)),
        (lambda: {"a": nn.Linear(256, 64), "b": nn.Linear(256, 64)}, (1, 3, 256)),
    ],
    ids=["padded without a bias", "grouped", "two with one input"],
)
def test_other_layers(layers, shape):
    torch.manual_seed(0)
    layers = layers()
    outcome = checked(normalized(**layers), of_any_loudness(*shape), error_goal=GOAL)
    assert levelled(outcome) == set(layers)
    assert outcome.errors[0] < GOAL
    assert outcome.report["npu_mac_share"] == 1


def test_silence_gives_the_bias(exported):
    silence = torch.zeros(1, 256)
    (found,) = nk.load(exported.result.buffer).run(silence)
    np.testing.assert_allclose(found, linear()(silence).detach(), atol=0.1)


def test_a_channel_that_was_silent_in_calibration_may_wake():
    model, sample = linear(), of_any_loudness(1, 256)
    calibration, data = (torch.cat([sample()[0] for _ in range(48)]) for _ in range(2))
    calibration[:, 0] = 0
    result = nk.export(model, data[:1], calibration, error_goal=GOAL)
    assert result.report.to_dict()["npu_mac_share"] == 1
    found = np.concatenate([nk.load(result.buffer).run(x)[0] for x in data.split(1)])
    assert relative_error(found, linear()(data).detach().numpy().reshape(found.shape)) < GOAL


def test_it_passes_on_qemu(exported, tmp_path):
    exported.result.save(tmp_path / "m.pte")
    measured = firmware(tmp_path / "m.pte", "-o", tmp_path / "out", "--run", "qemu")
    assert (measured["self_test"], measured["tolerance"]) == ("passed", 0)


def test_evaluate_levels_the_model_as_the_export_did(exported):
    data = torch.cat([of_any_loudness(1, 256)()[0] for _ in range(32)])
    found = nk.evaluate(exported.result, data, against=linear()).to_dict()
    assert found["outputs"][0]["error"] < GOAL
    assert 0 < max(layer["effect"] for layer in found["layers"]) < GOAL


def test_with_executorchs_kernels():
    outcome = checked(linear(), of_any_loudness(1, 256), error_goal=GOAL, fallback="float")
    assert levelled(outcome) == {"a"}
    assert outcome.errors[0] < GOAL
