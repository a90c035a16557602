"""Repair: int8 gets closer to float, and stays on the NPU."""

import sys
import types

import numpy as np
import pytest
import torch
from support.checked import checked, normal
from support.recipes import Function, payloads
from torch import nn
from torch.nn import functional as F

import neutronkit as nk
from neutronkit._quantize.repair import samples, search
from neutronkit._quantize.repair.rounding import round_against

IMAGE = normal((1, 3, 12, 12))


def uneven(first, second, activation=F.relu):
    """Channels of sizes from 1 to 1,000, which the second layer evens out again."""
    sizes = torch.logspace(0, -3, len(first.weight))
    with torch.no_grad():
        first.weight.view(len(sizes), -1).mul_(sizes[:, None])
        first.bias.mul_(sizes)
        is_depthwise = second.weight.shape[1] == 1
        second.weight.transpose(0, int(not is_depthwise)).movedim(0, -1).div_(sizes)
    return Function(lambda s, x: s.second(activation(s.first(x))), first=first, second=second)


def separable():
    torch.manual_seed(0)
    return uneven(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3, groups=16))


def pooled(x):
    return F.max_pool2d(F.leaky_relu(x), 2)


UNEVEN = {
    "depthwise": (separable, IMAGE),
    "pooled": (lambda: uneven(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 8, 1), pooled), IMAGE),
    "linear": (lambda: uneven(nn.Linear(8, 32), nn.Linear(32, 8)), normal((1, 6, 8))),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_uneven_channels_are_mended_on_the_npu(name):
    torch.manual_seed(0)
    build, sample = UNEVEN[name]
    model = build()
    off, fast = (checked(model, sample, repair=repair) for repair in ("off", "fast"))
    assert off.errors[0] > 0.2
    assert fast.errors[0] < 0.04
    assert (fast.report["fallbacks"], fast.warnings) == ([], [])
    assert off.report["repair"] is None
    repair = fast.report["repair"]
    assert "equalization" in repair["kept"]
    assert repair["errors_before"] == pytest.approx(off.errors, rel=0.3)
    assert repair["errors_after"] == pytest.approx(fast.errors, rel=0.3)
    assert "equalization" in str(nk.inspect(fast.result))


def test_the_range_before_a_function_is_cut_to_where_it_changes():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Hardswish(), nn.Conv2d(8, 4, 1))
    model[0].bias.data[0] = -300
    off, fast = (checked(model, IMAGE, repair=repair) for repair in ("off", "fast"))
    assert fast.errors[0] < off.errors[0] / 5
    assert "ranges" in fast.report["repair"]["kept"]


def test_a_repair_that_does_harm_is_dropped(monkeypatch):
    def harmful(plan, *_):
        return plan.changed(corrections=dict.fromkeys(plan.network.layers, torch.ones(1, 1, 1)))

    monkeypatch.setattr(search, "mend_layers", harmful)
    outcome = checked(separable(), IMAGE)
    assert "bias correction" not in outcome.report["repair"]["kept"]
    assert outcome.errors[0] < 0.04


@pytest.mark.parametrize("seed", range(5))
def test_rounding_against_correlated_inputs_beats_rounding_to_the_nearest(seed):
    torch.manual_seed(seed)
    groups, columns = 1 + seed % 3, 9 + 30 * seed
    weights, mixing = torch.randn(groups, 8, columns) * 20, torch.randn(groups, columns, 4)
    fitted, unseen = (mixing @ torch.randn(groups, 4, 2000) for _ in range(2))
    levels, steps = round_against(weights, fitted, block=64, tries=4)
    assert torch.equal(levels, levels.round().clamp(-127, 127))
    found, nearest = levels * steps[..., None], weights.round()
    assert ((found - weights) @ unseen).norm() < 0.7 * ((nearest - weights) @ unseen).norm()


def test_a_one_shot_stream_gives_the_same_file_and_the_model_is_untouched():
    model, data = separable(), torch.randn(24, 3, 12, 12)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    files = [nk.export(model, data[:1], given).buffer for given in (data, iter(data.split(1)))]
    assert payloads(files[0]) == payloads(files[1])
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_only_so_many_samples_are_kept_from_all_over_a_stream():
    reservoir = samples.Reservoir(torch.fx.symbolic_trace(nn.ReLU()))
    for number in range(5000):
        reservoir.add([torch.tensor(number)], {})
    kept = [int(x) for clip in reservoir._clips for sample in clip for x in sample.values()]
    assert len(kept) == 1024
    assert np.histogram(kept, 5, (0, 5000))[0].min() > 150


def test_evaluate_finds_the_layers_of_a_repaired_file_as_the_export_did():
    model, data = separable(), torch.randn(32, 3, 12, 12)
    result = nk.export(model, data[:1], data)
    found = nk.evaluate(result, torch.randn(32, 3, 12, 12), against=model).to_dict()
    errors = [
        {layer["name"]: layer["cumulative"] for layer in each["layers"]}
        for each in (found, result.report.to_dict()["check"])
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.5)
    assert errors[0]["second"] < 0.05


def test_a_notebook_shows_each_stage_and_is_left_clean(monkeypatch):
    shown = []

    class DisplayHandle:
        def display(self, content, raw):
            shown.append(content["text/plain"])

        update = display

    monkeypatch.setitem(sys.modules, "ipykernel", types.SimpleNamespace())
    display = types.SimpleNamespace(DisplayHandle=DisplayHandle)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    checked(nn.Linear(4, 4), normal((1, 4)), count=8)
    stages = ["Capturing…", "Quantizing…", "Repairing…", "Lowering…", "Checking…"]
    assert list(filter(None, shown)) == stages
    assert shown.count("") == len(stages)


def test_an_unknown_effort_is_refused():
    with pytest.raises(nk.Error, match='"off", "fast" or "best"'):
        nk.export(nn.Linear(4, 4), torch.ones(1, 4), repair=True)


def _normalized_sum(self, x):
    return F.layer_norm(self.a(x) + x, [16])


def _average(self, x):
    return F.adaptive_avg_pool1d(self.a(x).transpose(1, 2), 2)


@pytest.mark.parametrize("forward", [_normalized_sum, _average])
def test_evaluate_repeats_what_the_calibration_data_decided(forward):
    """One data set has rows of very different sizes and averages of 0, and the other has not."""
    torch.manual_seed(0)
    model = Function(forward, a=nn.Linear(16, 16, bias=False))
    uneven = torch.randn(16, 4, 1, 16) * torch.logspace(-3, 0, 4)[:, None, None]
    uneven = torch.cat([uneven, -0.98 * uneven], 2).flatten(1, 2)
    even = torch.randn(16, 1, 16).expand(-1, 8, -1).contiguous()
    for calibration, data in ((uneven, even), (even, uneven)):
        result = nk.export(model, data[:1], calibration, repair="off")
        recorded = result.report.to_dict()["check"]["layers"]
        found = nk.evaluate(result, data, against=model).to_dict()["layers"]
        assert {(x["name"], x["operator"]) for x in found} == {
            (x["name"], x["operator"]) for x in recorded
        }
