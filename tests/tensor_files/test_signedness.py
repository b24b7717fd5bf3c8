"""Unsigned arrays, for the values that a model reads or writes as unsigned."""

import json

import numpy as np
import pytest

import tosa_mx
from tosa_mx.support.errors import UsageError


def rescale(operand="%x", *, unsigned="input", zero_point=200):
    """Return a `rescale` by 1, with a zero point on its unsigned side."""
    zero_points = (zero_point, 0) if unsigned == "input" else (0, zero_point)
    constants = zip(("m", "s", "zi", "zo"), (2**30, 30, *zero_points), ("i32", "i8", "i8", "i8"), strict=True)
    flags = ", ".join(f"{side}_unsigned = {str(side == unsigned).lower()}" for side in ("input", "output"))
    return "".join(
        f'%{name} = "tosa.const"() <{{values = dense<{value}> : tensor<1x{type_}>}}> '
        f": () -> tensor<1x{type_}>\n"
        for name, value, type_ in constants
    ) + (
        f"%y = tosa.rescale {operand}, %m, %s, %zi, %zo {{scale32 = true, rounding_mode = SINGLE_ROUND, "
        f"per_channel = false, {flags}}} "
        ": (tensor<4xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<4xi8>\n"
    )


def text(body, source="i8", result="i8"):
    output = f"tensor<4x{result}>"
    return f"func.func @main(%x: tensor<4x{source}>) -> {output} {{\n{body}return %y : {output}\n}}"


def run(model_text, x):
    return tosa_mx.run(tosa_mx.parse(model_text), [x])["out0"].tolist()


PIXELS, LESS_200 = np.uint8([0, 100, 200, 255]), [-128, -100, 0, 55]


@pytest.mark.parametrize("x", [PIXELS, PIXELS.view(np.int8), PIXELS.tolist(), PIXELS.astype(np.float32)])
def test_rescale_takes_unsigned_numbers_or_their_bits(x):
    assert run(text(rescale()), x) == LESS_200


@pytest.mark.parametrize("x", [[0, 0, 0, 256], [0, 0, 0, -1], np.float32([0, 0, 0, -5])])
def test_an_unsigned_input_does_not_wrap(x):
    with pytest.raises(UsageError, match=r"from 0 to 255, found .* at \[3\]"):
        run(text(rescale()), x)


@pytest.mark.parametrize("bits", [8, 16, 32])
def test_cast_takes_unsigned_numbers(bits):
    body = f"%y = tosa.cast %x {{input_unsigned = true}} : (tensor<4xi{bits}>) -> tensor<4xf32>\n"
    numbers = [0, 1, 2 ** (bits - 1), 3 * 2 ** (bits - 2)]
    assert run(text(body, f"i{bits}", "f32"), np.array(numbers, f"uint{bits}")) == numbers
    with pytest.raises(UsageError, match="out of range"):
        run(text(body.replace("true", "false"), f"i{bits}", "f32"), np.array(numbers, f"uint{bits}"))


def test_an_input_may_be_moved_about_before_it_is_read_as_unsigned():
    moved = "%r = tosa.reverse %x {axis = 0 : i32} : (tensor<4xi8>) -> tensor<4xi8>\n"
    assert run(text(moved + rescale("%r")), PIXELS) == LESS_200[::-1]


def test_an_input_that_is_also_read_with_a_sign_must_fit_the_signed_type():
    signed = "%f = tosa.cast %x : (tensor<4xi8>) -> tensor<4xf32>\n"
    with pytest.raises(UsageError, match="view them as int8"):
        run(text(signed + rescale()), PIXELS)


def test_the_command_takes_uint8_from_a_file_and_from_arms_folder(cli, save, tmp_path):
    (model := tmp_path / "model.mlir").write_text(text(rescale()))
    assert cli("run", model, save(x=PIXELS), "-o", tmp_path / "out.npz").status == 0
    with np.load(tmp_path / "out.npz") as outputs:
        assert outputs["out0"].tolist() == LESS_200
    np.save(tmp_path / "x.npy", PIXELS)
    files = {"ifm_name": ["x"], "ifm_file": ["x.npy"], "ofm_name": ["out0"], "ofm_file": ["y.npy"]}
    (tmp_path / "desc.json").write_text(json.dumps({"tosa_file": model.name, **files}))
    assert cli("run", "--test-desc", tmp_path / "desc.json").status == 0
    assert np.load(tmp_path / "y.npy").tolist() == LESS_200


def test_an_unsigned_output_holds_its_bits_and_feeds_an_unsigned_input():
    model = tosa_mx.parse(text(rescale(unsigned="output")))
    output = tosa_mx.run(model, [np.int8(LESS_200)])["out0"]
    assert output.view(np.uint8).tolist() == [72, 100, 200, 255]
    assert run(text(rescale()), output) == LESS_200


@pytest.mark.parametrize(("last", "status"), [(255, 0), (254, 1), (127, 1)])
def test_a_device_may_return_uint8(cli, save, tmp_path, last, status):
    (model := tmp_path / "model.mlir").write_text(text(rescale(unsigned="output")))
    x, y = np.int8(LESS_200), np.uint8([72, 100, 200, last])
    assert tosa_mx.compare(tosa_mx.load(model), {"out0": y}, [x]).status == status
    (folder := tmp_path / "results").mkdir()
    np.save(folder / "out0.npy", y)
    for results in (folder, folder / "out0.npy"):
        assert cli("compare", model, results, "--inputs", save(x=x)).status == status
