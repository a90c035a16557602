"""run, evaluate, inspect and profile on TFLite files, against TFLite Micro."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.metrics import confusion_matrix
from support.tflite_builder import TfliteBuilder
from support.tflm import TfliteMicro


def reference_outputs(path, samples):
    reference = TfliteMicro(path.read_bytes())
    return np.concatenate([reference.run(sample[None])[0] for sample in samples])


@pytest.fixture
def samples(rng):
    return rng.integers(-128, 128, (300, 4, 4, 3), np.int8)


def test_run_takes_arrays_raw_files_and_images(cli, tflite, samples, tmp_path):
    expected = reference_outputs(tflite, samples)
    np.save(tmp_path / "one.npy", samples[:1])
    np.save(tmp_path / "all.npy", samples)
    samples[0].tofile(tmp_path / "one.bin")
    for index in range(2):
        Image.fromarray(samples[index].view(np.uint8) ^ 128).save(tmp_path / f"{index}.png")
    for names, count in (("one.npy", 1), ("all.npy", 300), ("one.bin", 1), ("0.png 1.png", 2)):
        paths = [tmp_path / name for name in names.split()]
        result = cli("run", tflite, *paths, "-o", tmp_path / "out.npz", "--json").json
        assert_array_equal(np.load(tmp_path / "out.npz")["output0"], expected[:count], strict=True)
        assert result["outputs"][0]["values"] == expected[:count].tolist()
        assert result["warnings"] == []
    assert f"largest: {expected[0].argmax()} " in cli("run", tflite, tmp_path / "one.npy").out


def test_run_says_what_it_expected_and_converts_only_on_request(cli, tflite, samples, tmp_path):
    real, wide, out = (tmp_path / name for name in ("real.npy", "wide.npy", "out.npy"))
    np.save(real, (samples.astype(np.float32) + 128) / 255)
    np.save(wide, np.zeros((1, 4, 5, 3), np.int8))
    assert "expected int8, found float32" in cli("run", tflite, real, status=2).err
    assert "int8 1x4x4x3, found int8 1x4x5x3" in cli("run", tflite, wide, status=2).err
    assert (
        "expected 1 input (int8 1x4x4x3), found 2" in cli("run", tflite, real, real, status=2).err
    )
    cli("run", tflite, real, "--convert", "-o", out)
    assert_array_equal(np.load(out), reference_outputs(tflite, samples))


def test_evaluate_counts_what_tflite_micro_counts(cli, tflite, samples, rng, tmp_path):
    labels = rng.integers(0, 5, len(samples))
    np.savez(tmp_path / "set.npz", features=samples, labels=labels, class_names=list("abcde"))
    predicted = reference_outputs(tflite, samples).argmax(1)
    result = cli("evaluate", tflite, "--data", tmp_path / "set.npz", "--json").json
    assert (result["correct"], result["total"]) == ((predicted == labels).sum(), 300)
    assert result["confusion"] == confusion_matrix(labels, predicted).tolist()
    assert result["classes"] == list("abcde")

    np.save(tmp_path / "x.npy", samples)
    np.save(tmp_path / "y.npy", predicted - 1)
    apart = ["evaluate", tflite, "--data", tmp_path / "x.npy", "--json"]
    assert "expected labels" in cli(*apart, status=2).json["error"]
    result = cli(*apart, "--labels", tmp_path / "y.npy", "--label-offset", 1, "--samples", 40).json
    assert (result["correct"], result["total"]) == (40, 40)
    np.save(tmp_path / "y.npy", predicted[:-1])
    assert (
        "expected 300 labels, found 299"
        in cli(*apart, "--labels", tmp_path / "y.npy", status=2).err
    )


def test_a_single_score_decides_between_two_classes(cli, tmp_path):
    builder = TfliteBuilder()
    output = builder.op("LOGISTIC", [builder.input((2, 1), (0.1, 0))], quantization=(1 / 256, -128))
    (tmp_path / "m.tflite").write_bytes(builder.finish(output))
    np.savez(tmp_path / "set.npz", x=np.int8([-30, -2, 2, 30, 50]), labels=[0, 0, 1, 1, 0])
    result = cli("evaluate", tmp_path / "m.tflite", "--data", tmp_path / "set.npz", "--json").json
    assert result["confusion"] == [[2, 1], [0, 2]]


@pytest.mark.parametrize(("factor", "cause"), [(1, None), (255, "saturate"), (0.1, "it spans")])
def test_data_beyond_the_calibrated_range_is_warned_of(cli, tflite, rng, tmp_path, factor, cause):
    np.savez(tmp_path / "set.npz", x=rng.random((20, 4, 4, 3)) * factor, labels=[0] * 20)
    result = cli("evaluate", tflite, "--data", tmp_path / "set.npz", "--json")
    assert [cause in warning for warning in result.json["warnings"]] == [True] * bool(cause)
    assert ("does not look like the calibration set" in result.err) == bool(cause)


def test_inspect_and_profile_count_macs_and_bytes(cli, tflite):
    macs = [16 * 8 * 27, 16 * 8 * 8, 0, 5 * 16 * 8]
    result = cli("inspect", tflite, "--json").json
    assert result["npu_macs"] == sum(macs)
    assert result["npu_seconds_at_least"] == pytest.approx(sum(macs) / 64 / 325e6)
    assert result["inputs"][0]["scale"] == pytest.approx(1 / 255)
    assert 2 * 128 <= result["scratch_bytes"] <= 3 * 128
    pools = result["memory"]["direct"]["ram"]
    assert result["ram_bytes"] == sum(pool["bytes"] for pool in pools)
    assert {"name": "inputs", "bytes": 48, "estimated": False} in pools

    layers = cli("profile", tflite, "--runs", 3, "--json").json["layers"]
    assert [layer["macs"] for layer in layers] == macs
    assert [layer["output_bytes"] for layer in layers] == [128, 128, 128, 5]
    assert all(0 < layer["seconds"] < 1 for layer in layers)


def test_a_layer_is_named_after_its_last_operation(cli, rng, tmp_path):
    builder = TfliteBuilder()
    y = builder.conv(rng, builder.input((1, 4, 4, 3), (0.1, 0)), 8)
    builder.model["tensors"][y.index]["name"] = "net/relu/Relu;net/conv/BiasAdd;net/conv/Conv2D"
    (path := tmp_path / "fused.tflite").write_bytes(builder.finish(y))
    (layer,) = cli("profile", path, "--runs", 1, "--json").json["layers"]
    assert layer["name"] == "net/relu/Relu"


def test_a_budget_fails_from_one_byte_over(cli, tflite):
    needs = cli("inspect", tflite, "--json").json
    for option, need in (("--max-ram", needs["ram_bytes"]), ("--max-flash", needs["flash_bytes"])):
        cli("inspect", tflite, option, need, "--strict")
        cli("inspect", tflite, option, f"{need / 1024}KiB")
        (failure,) = cli("inspect", tflite, option, need - 1, "--json", status=1).json["failures"]
        assert failure.startswith(option) and "1 B more" in failure
    assert "such as 200000" in cli("inspect", tflite, "--max-ram", "lots", status=2).err


def test_the_keyword_set_scores_as_on_tflite_micro(cli, data):
    model, labelled = (
        data / "tflite/mlperf_kws_dscnn_int8.tflite",
        data / "datasets/kws_mfcc_1000.npz",
    )
    with np.load(labelled) as arrays:
        expected = (
            reference_outputs(model, arrays["features"]).argmax(1) == arrays["labels"]
        ).sum()
    assert cli("evaluate", model, "--data", labelled, "--json").json["correct"] == expected


def test_pixels_reach_a_float_input_resized_and_scaled(cli, data):
    model, labelled = data / "tflite/mcunet_vww_int8.tflite", data / "datasets/vww_300.npz"
    options = ["--resize", "stretch", "--pixel-range", "-1,1", "--json"]
    assert cli("evaluate", model, "--data", labelled, *options).json["correct"] == 276


@pytest.mark.parametrize(
    ("name", "partitions", "scratch", "kernels"),
    [
        ("rt700_cifarnet", 1, 40960, ["DEQUANTIZE", "SOFTMAX"]),
        ("rt700_nanodet_m_320", 19, 768000, ["RESIZE_BILINEAR", "TRANSPOSE"]),
    ],
)
def test_files_from_nxps_converter_are_inspected_but_not_run(
    cli, data, name, partitions, scratch, kernels
):
    path, labelled = data / f"neutron/{name}.tflite", data / "datasets/cifar10_test_1000.npz"
    result = cli("inspect", path, "--json").json
    assert (result["converter"], len(result["partitions"])) == ("nxp", partitions)
    assert (result["scratch_bytes"], result["cpu_kernels"]) == (scratch, kernels)
    assert result["ram_bytes"] > scratch
    for command in (
        ["run", path, labelled],
        ["evaluate", path, "--data", labelled],
        ["profile", path],
    ):
        assert "NXP's microcode" in cli(*command, status=2).err
