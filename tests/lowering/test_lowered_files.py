"""A lowered model takes and gives the same files as the original."""

import numpy as np
import pytest

import tosa_mx
from support.arm_model import tensor_type
from support.lowering import function

TYPES = {
    "x": tensor_type((2, 64), "mx:f4E2M1FN"),
    "plain": tensor_type((2,), "f32"),
    "bare": tensor_type((2,), "f8E8M0FNU"),
}
NUMBERS = np.arange(128, dtype=np.float32).reshape(2, 64) * 1e3 - 5e4
BLOCKS = tosa_mx.to_block_scaled(NUMBERS, "f4E2M1FN")
OTHERS = np.float32([1, 2]), np.uint8([200, 127])


@pytest.fixture(params=[".mlir", ".tosa"])
def models(request, cli, tmp_path):
    """The paths of a model that decodes its first input and returns the rest, and of the lowered model."""
    decoded = tensor_type((2, 64), "f32")
    lines = [f"%y = tosa.cast %x : ({TYPES['x']}) -> {decoded}"]
    (original := tmp_path / "original.mlir").write_text(function(TYPES, lines, {**TYPES, "y": decoded}))
    lowered = tmp_path / f"lowered{request.param}"
    assert cli("convert", original, "--lower", "-o", lowered).status == 0
    return original, lowered


def contents(path):
    with np.load(path) as arrays:
        return {name: (array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()}


@pytest.mark.parametrize("names", [("x", "plain", "bare"), ("arg0", "arg1", "arg2")])
def test_the_same_npz_fits_and_the_same_npz_is_written(models, cli, tmp_path, names):
    codes = {names[0]: BLOCKS.values.view(np.uint8), f"{names[0]}_scale": BLOCKS.scales.view(np.uint8)}
    np.savez(bare := tmp_path / "bare.npz", **codes, **dict(zip(names[1:], OTHERS, strict=True)))
    expected, found, typed = (tmp_path / f"{each}.npz" for each in ("expected", "found", "typed"))
    assert cli("run", models[0], bare, "--random", "--save-inputs", typed, "-o", expected).status == 0
    for inputs in ([bare], [typed], [bare, "--random"]):
        assert cli("run", models[1], *inputs, "-o", found).status == 0
        assert contents(found) == contents(expected)
    assert cli("compare", models[1], expected, "--inputs", typed).status == 0


def test_python_takes_the_original_inputs_or_the_i8_tensors(models):
    original, lowered = map(tosa_mx.load, models)
    expected = tosa_mx.run(original, [BLOCKS, *OTHERS])
    in_i8 = [BLOCKS.values.view(np.int8), BLOCKS.scales.view(np.int8), OTHERS[0], OTHERS[1].view(np.int8)]
    for inputs in ([BLOCKS, *OTHERS], dict(zip(TYPES, [BLOCKS, *OTHERS], strict=True)), in_i8):
        found = tosa_mx.run(lowered, inputs)
        assert list(found) == list(expected)
        np.testing.assert_array_equal(found["out3"], expected["out3"])
        np.testing.assert_array_equal(tosa_mx.from_block_scaled(found["out0"]), expected["out3"])


def test_codes_of_another_format_are_refused(models):
    with pytest.raises(tosa_mx.Error, match="holds f6E2M3FN codes; expected f4E2M1FN"):
        tosa_mx.run(tosa_mx.load(models[1]), [tosa_mx.to_block_scaled(NUMBERS, "f6E2M3FN"), *OTHERS])


def test_run_can_be_the_device_of_a_lowered_model(models):
    def device(model, arrays):
        return list(tosa_mx.run(model, arrays).values())

    assert tosa_mx.compare(tosa_mx.load(models[1]), device, [BLOCKS, *OTHERS])
