import numpy as np
import pytest

import tosa_mx
from support.layers import DTYPES, LAYERS, constant, layer_text, mxfp4, normal, tensor

FP4 = "f4E2M1FN"
W = normal((64, 32))
X = normal((1, 4, 64), 1)
ONE_F32 = "tensor<1xf32>"


def quantized(text, **options):
    model = tosa_mx.quantize(tosa_mx.parse(text), FP4, scale_rule="floor", **options)
    assert [each.code for each in tosa_mx.check(model).diagnostics] == []
    return model


def output(model, *inputs):
    return tosa_mx.run(model, inputs, scale_rule="floor")["out0"]


def operators(model):
    return [each.name.removeprefix("tosa.") for each in model.functions[0].body.operations[:-1]]


def shape(name, *sizes):
    values = f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
    return f"%{name} = tosa.const_shape values({values}) : () -> !tosa.shape<{len(sizes)}>"


def matmul(y, a, b, batch=1, sizes=(4, 64, 32)):
    rows, inner, columns = sizes
    types = f"{tensor([batch, rows, inner])}, {tensor([batch, inner, columns])}, {ONE_F32}, {ONE_F32}"
    return f"%{y} = tosa.matmul %{a}, %{b}, %zero, %zero : ({types}) -> {tensor([batch, rows, columns])}"


def function(*lines, batch=1, arguments=""):
    x, y = tensor([batch, 4, 64]), tensor([batch, 4, 32])
    lines = [constant("zero", np.zeros(1)), *lines, f"return %y : {y}"]
    return "\n".join([f"func.func @main(%x: {x}{arguments}) -> {y} {{", *lines, "}"])


ADD = f"%y = tosa.add %query, %key : ({tensor([1, 4, 32])}, {tensor([1, 4, 32])}) -> {tensor([1, 4, 32])}"
TWO_LAYERS = function(
    constant("query.weight", W[None]),
    constant("key.weight", -W[None, ::-1]),
    matmul("query", "x", "query.weight") + ' loc("encoder.0.query")',
    matmul("key", "x", "key.weight"),
    ADD,
)


@pytest.mark.parametrize("mode", ["both", "weights only", "no constant"])
@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("operator", LAYERS)
def test_a_layer_computes_on_operands_blocked_along_its_sum(operator, element, mode):
    x, w = normal(LAYERS[operator].x, 1, element), normal(LAYERS[operator].w, 2, element)
    result = "f32" if (operator, element) == ("matmul", "bf16") else element
    text = layer_text(operator, None if mode == "no constant" else w, element, result)
    model = quantized(text, weights_only=mode == "weights only")
    actual = output(model, x, w) if mode == "no constant" else output(model, x)
    operands = x if mode == "weights only" else mxfp4(x), mxfp4(w, -2 if operator == "matmul" else -1)
    expected = output(tosa_mx.parse(layer_text(operator)), *(each.astype(np.float32) for each in operands))
    assert actual.dtype == DTYPES[result]
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(actual.dtype).astype(np.float32))


def test_a_weight_is_folded_through_cast_transpose_reshape_and_tile():
    weight = normal((32, 64), element="bf16")
    text = function(
        constant("w", weight, "bf16"),
        "%wide = tosa.cast %w : (tensor<32x64xbf16>) -> tensor<32x64xf32>",
        "%t = tosa.transpose %wide perms([1, 0]) : (tensor<32x64xf32>) -> tensor<64x32xf32>",
        shape("s", 1, 64, 32),
        "%r = tosa.reshape %t, %s : (tensor<64x32xf32>, !tosa.shape<3>) -> tensor<1x64x32xf32>",
        shape("m", 3, 1, 1),
        "%b = tosa.tile %r, %m : (tensor<1x64x32xf32>, !tosa.shape<3>) -> tensor<3x64x32xf32>",
        matmul("y", "x", "b", batch=3),
        batch=3,
    )
    model, x = quantized(text), normal((3, 4, 64))
    assert sorted(operators(model)) == ["cast", "const", "const", "matmul_t"]
    values = tosa_mx.run(model, [x], scale_rule="floor", keep_intermediates=True)
    assert values["mx_b"].shape == (1, 32, 64)
    np.testing.assert_array_equal(values["y"], (mxfp4(x) @ mxfp4(weight).T).astype(np.float32))


def test_layers_share_a_cast_and_equal_weights():
    lines = constant("v", W[None]), constant("w", W[None]), matmul("query", "x", "v"), matmul("key", "x", "w")
    model = quantized(function(*lines, ADD))
    assert sorted(operators(model)) == ["add", "cast", "const", "const", "matmul_t", "matmul_t"]


def test_a_weight_with_another_use_stays_in_float_for_it():
    lines = constant("w", W[None]), matmul("query", "x", "w"), matmul("key", "x", "w")
    expected = (mxfp4(X) @ mxfp4(W, 0)) + X.astype(np.float64) @ W
    np.testing.assert_allclose(output(quantized(function(*lines, ADD), keep="key"), X), expected, atol=1e-4)


@pytest.mark.parametrize("keep", ["query", "%query", "q*", "main.query", "query.weight", ["encoder.0.*"]])
def test_keep_goes_by_result_weight_or_location(keep):
    body = quantized(TWO_LAYERS, keep=keep).functions[0].body
    products = {each.results[0].name: each.name for each in body.operations if "matmul" in each.name}
    assert products == {"query": "tosa.matmul", "key": "tosa.matmul_t"}


def test_a_weight_on_the_left_is_blocked_along_its_rows():
    text = function(constant("a", X), matmul("y", "a", "w"), arguments=f", %w: {tensor([1, 64, 32])}")
    expected = (mxfp4(X) @ mxfp4(W, 0)).astype(np.float32)
    np.testing.assert_array_equal(output(quantized(text), X, W[None]), expected)


def test_a_second_pass_quantises_what_the_first_left():
    model = tosa_mx.quantize(quantized(TWO_LAYERS, weights_only=True), "f8E4M3FN")
    values = tosa_mx.run(model, [X], keep_intermediates=True)
    assert (values["mx_x"].value_type, values["mx_key.weight"].value_type) == ("f8E4M3FN", FP4)
    with pytest.raises(tosa_mx.Error, match="block-scaled already"):
        tosa_mx.quantize(model, "mxint8")


def test_layers_in_called_functions_are_quantised():
    callee = function(constant("w", W[None]), matmul("y", "x", "w")).replace("@main", "private @dense")
    caller = function(f"%y = call @dense(%x) : ({tensor([1, 4, 64])}) -> {tensor([1, 4, 32])}")
    expected = (mxfp4(X) @ mxfp4(W, 0)).astype(np.float32)
    np.testing.assert_array_equal(output(quantized(caller + callee), X), expected)


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (layer_text("matmul").replace("64", "48"), {}, "inner dimension, 48, is not a multiple of 32"),
        (layer_text("matmul").replace("64", "?"), {}, "inner dimension is not known"),
        (layer_text("conv2d").replace("x32x", "x3x"), {}, "input channels, 3, is not a multiple of 32"),
        (layer_text("matmul"), {"weights_only": True}, "neither operand is a weight"),
        (layer_text("matmul").replace("f32", "f64").replace("0x", "0x00000000"), {}, "f64 is not"),
        (layer_text("matmul", element="f16").replace("f16", "i16").replace("3x5xi16", "3x5xi48"), {}, "i16"),
        (
            function(
                '%w = "tosa.const"() {values = dense_resource<__elided__> : T} : () -> T'.replace(
                    "T", tensor([1, 64, 32])
                ),
                matmul("y", "x", "w"),
            ),
            {},
            "its weight cannot be computed",
        ),
    ],
    ids=range(7),
)
def test_what_is_left_is_named_with_the_reason(text, options, reason):
    with pytest.raises(tosa_mx.Error, match=rf"no layer .* was quantised: y \(tosa\..*{reason}"):
        tosa_mx.quantize(tosa_mx.parse(text), FP4, **options)


@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
def test_the_declared_target_allows_the_new_model(cli, tmp_path, suffix):
    target = 'specification_version = "1.0", level = "8k", profiles = [pro_fp], extensions = [fft]'
    declared = f'tosa.fbs_version = "1.0.0", tosa.target_env = #tosa.target_env<{target}>'
    (tmp_path / "m.mlir").write_text(f"module attributes {{{declared}}} {{ {TWO_LAYERS} }}")
    new = tmp_path / f"q{suffix}"
    assert cli("convert", tmp_path / "m.mlir", "--to", FP4, "-o", new).status == 0
    assert cli("check", new).status == 0
    text = cli("convert", new, "-o", "-").out
    assert '"1.0' not in text.partition("\n")[0]
    assert suffix == ".tosa" or "extensions = [fft, mx_common, mx_fp4e2m1]" in text


def test_the_command_reports_and_packs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(TWO_LAYERS)
    outcome = cli("convert", "m.mlir", "--to", FP4, "--keep", "k*", "--scale-rule", "rceil", "-o", "q.tosa")
    assert outcome.out.splitlines() == [
        "left key (tosa.matmul) alone: it is kept, as it matches 'k*'",
        "q.tosa: quantised 1 of 2 layers to block-scaled f4E2M1FN; "
        "their weights went from 8,192 to 1,088 bytes",
    ]
    assert outcome.err == ""
    assert (tmp_path / "q.tosa").stat().st_size < 8192 * 1.5
    piped = cli("convert", "m.mlir", "--to", FP4, "-o", "-")
    assert operators(tosa_mx.parse(piped.out)).count("matmul_t") == 2
    assert "quantised 2 of 2" in piped.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"--to {FP4} --keep value*", "no layer to keep matches 'value*'; the layers are: query, key"),
        ("--to f16", "must be one of f8E4M3FN"),
        ("--weights-only", "applies only when quantising"),
        ("--keep key", "applies only when quantising"),
    ],
)
def test_a_wrong_call_writes_nothing(cli, tmp_path, flags, message):
    (tmp_path / "m.mlir").write_text(TWO_LAYERS)
    outcome = cli("convert", tmp_path / "m.mlir", "-o", tmp_path / "q.mlir", *flags.split())
    assert outcome.status == 2 and message in outcome.err
    assert not (tmp_path / "q.mlir").exists()


@pytest.mark.parametrize(
    "change", [{"model": "m.mlir"}, {"value_type": "f32"}, {"keep": 3}, {"scale_rule": "nearest"}]
)
def test_a_wrong_argument_is_our_error(change):
    with pytest.raises(tosa_mx.Error):
        tosa_mx.quantize(**{"model": tosa_mx.parse(TWO_LAYERS), "value_type": FP4} | change)
