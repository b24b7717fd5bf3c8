"""Models as exporters wrote them."""

import numpy as np
import pytest

import tosa_mx
from support.arm_model import run_on_arm
from support.outside import reference_data


def relative_error(result, expected):
    assert result.shape == expected.shape
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("rule", "reference"), [("tosa", "ref11"), ("tosa-legacy", "ref05")])
@pytest.mark.parametrize("file", ["model.tosa", "model.mlir"])
@pytest.mark.parametrize("name", ["et_conv_fp8", "et_linear_fp4", "et_linear_fp8", "et_llama_fp4"])
def test_executorch_model_matches_both_releases_of_arms_model(name, file, rule, reference):
    folder = reference_data(f"models/{name}")
    arrays = [np.load(path) for path in (folder / "x.npy", folder / "mask.npy") if path.exists()]
    inputs = {f"arg{index}": array for index, array in enumerate(arrays)}
    (result,) = tosa_mx.run(tosa_mx.load(folder / file), inputs, scale_rule=rule).values()
    assert relative_error(result, np.load(folder / f"{reference}.npy")) < 1e-4


def test_torch_mlir_model_matches_pytorch():
    with np.load(reference_data("models/tm_mlp.npz")) as saved:
        (result,) = tosa_mx.run(
            tosa_mx.load(reference_data("models/tm_mlp.mlir")), {"arg0": saved["x"]}
        ).values()
        assert relative_error(result, saved["y"]) < 1e-5


@pytest.mark.parametrize(
    ("name", "shape", "type_"),
    [
        ("hello_world_float", (7, 1), "f32"),
        ("hello_world_int8", (256, 1), "i8"),
        ("hello_world_int8_locs", (7, 1), "i8"),
        ("micro_speech_quantized", (1, 1960), "i8"),
        ("person_detect", (1, 96, 96, 1), "i8"),
    ],
)
def test_tflite_model_matches_arms_model(name, shape, type_):
    path = reference_data(f"corpus/tflite/{name}.mlir")
    random = np.random.default_rng(0)
    x = random.integers(-128, 128, shape, np.int8) if type_ == "i8" else random.random(shape, np.float32) * 6
    (result,) = tosa_mx.run(tosa_mx.load(path), {"arg0": x}).values()
    # Arm's tools read only today's syntax, and need static shapes.
    text = reference_data(f"corpus/llvm24/tflite__{name.removesuffix('_locs')}.0.mlir").read_text()
    text = text.replace("<?x", f"<{shape[0]}x").replace("dense<[-1, 1", f"dense<[{shape[0]}, 1")
    (expected,) = run_on_arm(text, [(type_, x)], [type_])
    np.testing.assert_allclose(result, expected, rtol=0, atol=0 if type_ == "i8" else 1e-5)
