"""An error goal: the fewest layers are widened that meet it."""

import pytest
import torch
from support.checked import checked, normal, of_any_loudness
from support.firmware import firmware
from support.recipes import Function
from torch import nn

import neutronkit as nk


def sound():
    """From a whisper to a shout."""
    return (torch.randn(1, 1, 64) * torch.logspace(-2, 0, 64),)


def detector():
    def forward(self, x):
        x = self.spectrum(x)
        magnitude = (x[:, :4] ** 2 + x[:, 4:] ** 2).sqrt()
        features = self.big(self.first((magnitude + 0.01).log()).relu()).relu().mean(-1)
        self.memory.copy_(self.memory * 0.5 + features)
        return self.head(self.memory)

    torch.manual_seed(0)
    return Function(
        forward,
        spectrum=nn.Conv1d(1, 8, 8, 4, bias=False),
        first=nn.Conv1d(4, 32, 1),
        big=nn.Conv1d(32, 32, 3),
        head=nn.Linear(32, 4),
        memory=torch.zeros(1, 32),
    )


@pytest.fixture(scope="module")
def widened():
    return checked(detector(), sound, error_goal=0.02)


def test_the_goal_is_met_with_the_large_layer_still_on_the_npu(widened):
    goal = widened.report["error_goal"]
    assert goal["is_met"]
    assert widened.errors[0] < 0.02 < 0.03 < goal["trade"][0]["error"]
    assert widened.report["npu_mac_share"] > 0.8
    assert {fallback["place"] for fallback in widened.report["fallbacks"]} == {"cpu"}
    assert {"pow_1", "pow_2"} <= {each["layer"] for each in goal["wide"]}
    assert widened.warnings == []


def test_the_report_shows_the_trade(widened, tmp_path):
    trade = widened.report["error_goal"]["trade"]
    assert trade[0]["added_seconds"] == 0 < trade[1]["added_seconds"]
    outcome = nk.inspect(widened.result, html=tmp_path / "page.html")
    assert "Error goal of 2.0%: met" in str(outcome)
    plot = (tmp_path / "page.html").read_text().partition('id="trade"')[2].partition("</svg>")[0]
    assert plot.count("<circle") == len(trade)


def test_a_widened_model_with_state_passes_on_qemu(widened, tmp_path):
    widened.result.save(tmp_path / "m.pte")
    measured = firmware(tmp_path / "m.pte", "-o", tmp_path / "out", "--run", "qemu")
    assert (measured["self_test"], measured["tolerance"]) == ("passed", 0)


def test_evaluate_still_gives_errors_by_layer(widened):
    data = torch.cat([sound()[0] for _ in range(16)])
    found = nk.evaluate(widened.result, data, against=detector()).to_dict()
    assert found["outputs"][0]["error"] < 0.03
    assert 0 < max(layer["effect"] for layer in found["layers"]) < 0.03


def test_a_scale_for_each_channel_keeps_a_layer_on_the_npu():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 32), nn.Softplus(), nn.Linear(32, 256))
    model[0].bias.data = torch.linspace(2, -3, 32)
    model[2].weight.data /= nn.functional.softplus(model[0].bias.data)
    outcome = checked(model, normal((1, 16, 4)), error_goal=0.025)
    assert outcome.errors[0] < 0.025
    assert {"layer": "1", "dtype": "int8 per channel"} in outcome.report["error_goal"]["wide"]
    assert outcome.report["npu_mac_share"] > 0.9


def test_state_that_sums_holds_far_beyond_the_calibration():
    def running_mean(self, x):
        x = self.step(x)
        self.total.copy_(self.total + x.sigmoid())
        self.count.copy_(self.count + (x * 0 + 1))
        return self.total / self.count

    torch.manual_seed(0)
    state = {"total": torch.ones(1, 8), "count": torch.ones(1, 8)}
    model = Function(running_mean, step=nn.Linear(8, 8), **state)
    outcome = checked(model, normal((1, 8)), runs=2000, error_goal=0.005)
    assert outcome.errors[0] < 0.005
    assert {"layer": "total", "dtype": "float32"} in outcome.report["error_goal"]["wide"]


def test_a_stream_played_from_another_place_is_within_the_ranges():
    def forward(self, x):
        self.count.add_(1)
        self.total.add_(x)
        return self.head(self.total / self.count)

    torch.manual_seed(0)
    state = {"total": torch.zeros(1, 16), "count": torch.zeros(1)}
    model = Function(forward, head=nn.Linear(16, 16), **state)
    data = torch.randn(100, 16) * torch.linspace(0.1, 1, 100)[:, None]
    assert nk.export(model, data[:1], data, error_goal=0.03).report.to_dict()["error_goal"][
        "is_met"
    ]


def test_repair_does_not_put_a_goal_out_of_reach():
    def forward(self, x):
        return (self.bands(x).square().reshape(1, 16, 8).sum(-1) + 1e-9).log()

    torch.manual_seed(0)
    model = Function(forward, bands=nn.Linear(256, 128))
    model.bands.bias.data *= 0.02
    outcome = checked(model, of_any_loudness(1, 256), error_goal=0.1)
    assert outcome.report["error_goal"]["is_met"]
    assert outcome.errors[0] < 0.1


def test_errors_at_the_start_of_a_stream_count():
    def forward(self, x):
        self.total.copy_(self.total + self.step(x).sigmoid())
        return self.total.log()

    torch.manual_seed(0)
    model = Function(forward, step=nn.Linear(8, 8), total=torch.ones(1, 8))
    assert checked(model, normal((1, 8)), error_goal=0.005).errors[0] < 0.005


def test_what_feeds_a_recurrence_is_not_clipped():
    def build():
        def forward(self, x):
            self.memory.copy_((self.step(x) + self.again(self.memory)).tanh())
            return self.memory * 1

        torch.manual_seed(0)
        layers = {"step": nn.Linear(16, 64), "again": nn.Linear(64, 64)}
        return Function(forward, **layers, memory=torch.zeros(1, 64))

    def saturated(**options):
        result = nk.export(build(), data[:1], data, **options)
        layers = nk.evaluate(result, data, against=build()).to_dict()["layers"]
        return next(layer["saturated"] for layer in layers if layer["name"] == "step")

    torch.manual_seed(0)
    data = 5 * torch.randn(128, 16)
    assert saturated(error_goal=0.2) == 0 < saturated()


def test_a_goal_that_int8_meets_widens_nothing():
    outcome = checked(nn.Linear(8, 8), normal((1, 8)), error_goal=0.1)
    assert outcome.report["error_goal"]["wide"] == outcome.report["fallbacks"] == []


def test_a_goal_that_cannot_be_met_is_said_so():
    outcome = checked(nn.Linear(8, 8), normal((1, 8)), error_goal=1e-5, repair="off")
    assert not outcome.report["error_goal"]["is_met"]
    assert outcome.report["repair"]["kept"] == []
    assert ["cannot be met" in text for text in outcome.warnings] == [True]
    assert outcome.report["warnings"] == outcome.warnings


@pytest.mark.parametrize("options", [{"fallback": "float"}, {"remove_quant_io_ops": True}], ids=str)
def test_with_other_options(options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8))
    model[0].bias.data[0] = 200
    data = torch.randn(64, 8)
    result = nk.export(model, data[:1], data, error_goal=0.03, repair="off", **options)
    assert result.report.to_dict()["error_goal"]["wide"]
    assert result.report.to_dict()["check"]["outputs"][0]["error"] < 0.03
    loaded, dtype = (
        nk.load(result.buffer),
        "int8" if "remove_quant_io_ops" in options else "float32",
    )
    assert loaded.inputs[0].dtype == loaded.outputs[0].dtype == dtype


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error_goal": 5}, "as 0.05 is for 5%"),
        ({"error_goal": "5%"}, "as 0.05 is for 5%"),
        ({"error_goal": float("nan")}, "as 0.05 is for 5%"),
        ({"error_goal": 0.05, "train": print}, "this export trains"),
        ({"error_goal": 0.05}, "at least 8 calibration samples"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    data = torch.randn(4, 4)
    with pytest.raises(nk.Error, match=message):
        nk.export(nn.Linear(4, 4), data[:1], data, **options)
