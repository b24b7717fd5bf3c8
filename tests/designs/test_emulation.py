"""Whole models run under a design, and `compare` holds a device to its bits."""

import numpy as np
import pytest

import tosa_mx
from support.one_operator import model_text, mx, typed
from support.recordings import SLICE, recorded_products, same_bits

ZERO = ("const 1xf32", "0.0")
IN_SEQUENCE = tosa_mx.Design(accumulator={"sum": "sequence", "addend": "last"})
RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(1, 4, 64)) * np.exp2(RANDOM.integers(-6, 6, (1, 4, 64)))).astype(np.float32)
BLOCKS, SQUARE = f"tensor<1x4x64x{mx('f8E4M3FN')}>", "tensor<1x4x4xf32>"
GRAM = tosa_mx.parse(f"""func.func @main(%x: tensor<1x4x64xf32>) -> {SQUARE} {{
  %z = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %b = tosa.cast %x : (tensor<1x4x64xf32>) -> {BLOCKS}
  %y = tosa.matmul_t %b, %b, %z, %z : ({BLOCKS}, {BLOCKS}, tensor<1xf32>, tensor<1xf32>) -> {SQUARE}
  return %y : {SQUARE} }}""")


def product_model(a, b, result):
    operands = [typed(a, mx(a.value_type)), typed(b, mx(b.value_type)), ZERO, ZERO]
    return tosa_mx.parse(model_text("matmul_t", operands, [typed(result, "f32")[0]]))


def recording():
    return next(each[1:] for each in recorded_products(SLICE) if each[0] == "fp8_promote")


def test_a_model_gives_what_an_h100_gave():
    a, b, recorded = recording()
    assert same_bits(
        recorded, tosa_mx.run(product_model(a, b, recorded), [a, b], design="hopper")["out0"]
    ).all()


def test_compare_holds_a_device_to_every_bit(cli, tmp_path, monkeypatch):
    a, b, recorded = recording()
    model, one_bit_off = product_model(a, b, recorded), recorded.copy()
    one_bit_off.view(np.int32)[0, 1, 2] ^= 1

    def status(result, **options):
        return tosa_mx.compare(model, {"out0": result}, [a, b], **options).status

    assert [status(recorded), status(recorded, design="hopper"), status(recorded, design="ada")] == [3, 0, 1]
    assert status(one_bit_off, design="hopper", require="spec") == 0
    assert status(one_bit_off, design="hopper", allow="out0") == 0
    assert status(one_bit_off, design="hopper", extract=tmp_path) == 1
    monkeypatch.chdir(tmp_path)
    command = (tmp_path / "README.txt").read_text().splitlines()[-1].split()[1:]
    assert "1 of 16 differ from the design" in cli(*command).out


@pytest.mark.parametrize("operator", ["conv2d", "transpose_conv2d"])
def test_a_convolution_sums_each_window_in_the_order_of_its_weights(operator):
    image, filters = (
        tosa_mx.to_block_scaled(RANDOM.normal(size=shape) * np.exp2(RANDOM.integers(-9, 9, shape)), "f8E5M2")
        for shape in [(2, 3, 4, 32), (5, 2, 2, 32)]
    )
    x, weights = map(tosa_mx.from_block_scaled, (image, filters))
    bias, padded = np.float32([1, 2, 3, 4, 5]) / 3, np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    taps = [(0, 0), (0, 1), (1, 0), (1, 1)]
    windows = np.concatenate(
        [padded[:, y : y + 4, x : x + 5] for y, x in taps[:: 1 if operator == "conv2d" else -1]], -1
    )
    expected = np.cumsum(windows[..., None, :] * weights.reshape(5, -1), axis=-1)[..., -1] + bias
    padding = "pad = array<i64: 1, 1, 1, 1>, dilation = array<i64: 1, 1>"
    padding = padding if operator == "conv2d" else "out_pad = array<i64: 0, 0, 0, 0>"
    operands = [typed(image, mx("f8E5M2")), typed(filters, mx("f8E5M2")), typed(bias, "f32"), ZERO, ZERO]
    attributes = f"{padding}, stride = array<i64: 1, 1>, acc_type = f32"
    model = tosa_mx.parse(model_text(operator, operands, ["2x4x5x5xf32"], attributes))
    assert same_bits(expected, tosa_mx.run(model, [image, filters, bias], design=IN_SEQUENCE)["out0"]).all()
    assert not same_bits(expected, tosa_mx.run(model, [image, filters, bias])["out0"]).all()
    assert tosa_mx.compare(model, {"out0": expected}, [image, filters, bias], design=IN_SEQUENCE)


def test_casts_follow_the_design_and_need_not_be_given():
    design = tosa_mx.Design(IN_SEQUENCE, scale_rule="ceil", rounding="toward-zero")
    values = tosa_mx.from_block_scaled(design.to_block_scaled(X, "f8E4M3FN"))
    expected = {"out0": np.cumsum(values[:, :, None] * values[:, None], axis=-1)[..., -1]}
    assert same_bits(expected["out0"], tosa_mx.run(GRAM, [X], design=design)["out0"]).all()
    assert tosa_mx.compare(GRAM, expected, [X], design=design)
    wrong = tosa_mx.compare(GRAM, expected, [X], design=IN_SEQUENCE)
    assert (wrong.status, wrong.suspects) == (1, ["b", "y"])


def test_what_a_design_leaves_open_is_judged_as_usual():
    x = X * np.float32([1, 1, 1, 0])[:, None]
    results = tosa_mx.run(GRAM, [x], scale_rule="floor", keep_intermediates=True)
    results["b"].scales[0, 3] = 99  # OCP does not say what the scale of a zero block is.
    with pytest.warns(UserWarning, match="does not say how"):
        assert tosa_mx.compare(GRAM, results, design="ocp")
        assert tosa_mx.compare(GRAM, results | {"y": results["y"] * 0}, design="ocp").status == 1
    assert tosa_mx.compare(GRAM, results, design="torchao-floor").first_failure == "b"


def test_the_given_rule_beats_the_designs_which_beats_the_recorded_one(cli, tmp_path):
    tosa_mx.save(GRAM, tmp_path / "m.mlir")
    assert (
        cli("convert", tmp_path / "m.mlir", "--scale-rule", "ceil", "-o", tmp_path / "ceil.mlir").status == 0
    )
    model = tosa_mx.load(tmp_path / "ceil.mlir")

    def cast(**options):
        return tosa_mx.run(model, [X], keep_intermediates=True, **options)["b"]

    assert cast(design="hopper") == tosa_mx.to_block_scaled(X, "f8E4M3FN", "ceil")
    with pytest.warns(UserWarning, match="overrides"):
        assert cast(design="torchao-floor") == tosa_mx.to_block_scaled(X, "f8E4M3FN", "floor")
    with pytest.warns(UserWarning, match="overrides"):
        assert cast(design="torchao-floor", scale_rule="tosa") == tosa_mx.to_block_scaled(X, "f8E4M3FN")
    assert "(design hopper)" in cli("run", tmp_path / "m.mlir", "--random", "--design", "hopper").out
    assert cli("run", tmp_path / "m.mlir", "--random", "--design", "hoper").status == 2


def test_an_operand_in_a_wider_type_does_not_excuse_a_cast_from_the_design():
    model = tosa_mx.parse("""func.func @main(%x: tensor<32xf32>) -> tensor<32xf16> {
      %e = tosa.exp %x : (tensor<32xf32>) -> tensor<32xf32>
      %y = tosa.cast %e : (tensor<32xf32>) -> tensor<32xf16>
      return %y : tensor<32xf16> }""")
    x = np.linspace(0, 2, 32, dtype=np.float32)
    wide = np.exp(np.float64(x))
    truncated = np.float16((np.float32(wide).view(np.uint32) >> 13 << 13).view(np.float32))

    def status(result):
        with pytest.warns(UserWarning, match="rounded"):
            results = {"e": wide, "out0": result}
            return tosa_mx.compare(model, results, [x], design=tosa_mx.Design(rounding="toward-zero")).status

    assert (status(truncated), status(np.float16(wide))) == (0, 3)


def test_a_product_without_scales_is_not_silently_left_out_of_the_design():
    a, zero = tosa_mx.to_block_scaled(X, "f8E4M3FN").values, ("const 1xf8E4M3FN", "0.0")
    operands = [typed(a, "f8E4M3FN"), typed(a, "f8E4M3FN"), zero, zero]
    with pytest.warns(UserWarning, match="plain f8E4M3FN and f8E4M3FN is summed as without a design"):
        tosa_mx.run(tosa_mx.parse(model_text("matmul_t", operands, ["1x4x4xf32"])), [a, a], design="hopper")
