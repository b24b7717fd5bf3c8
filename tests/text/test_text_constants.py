"""Every form of constant gives the right bits."""

import random
import re
import struct
from decimal import Decimal, localcontext

import pytest

import tosa_mx
from support.outside import arm
from tosa_mx import formats
from tosa_mx.support.errors import UnsupportedError


def blocks(value, scales, shape="32"):
    return f"tensor<{shape}x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{value}, {{{scales}}}>>"


def model_with(text, after=""):
    return tosa_mx.parse(f"%0 = tosa.const values({text}) : () -> tensor<f32>\n{after}")


def constant(text, after=""):
    return model_with(text, after).operations[0].attributes["values"]


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("dense<1.0> : tensor<4xf32>", "0000803f"),
        ("dense<[[2.], // why > not\n [0x7FC00001]]> : tensor<2x1xf32>", "000000400100c07f"),
        ("dense<[-0.0, 1.0e-45, 1.0e39]> : tensor<3xf32>", "00000080010000000000807f"),
        ("dense<> : tensor<0xf32>", ""),
        ("dense<[true, false, 1]> : tensor<3xi1>", "010001"),
        ("dense<[255, -128, -0x10]> : tensor<3xi8>", "ff80f0"),
        ("dense<-2> : tensor<i48>", "feffffffffff"),
        ("dense<[-8, 7]> : tensor<2xi4>", "0807"),
        ('dense<"0xF807"> : tensor<2xi4>', "0807"),
        ("dense<[100.0, -0.25, 0.75]> : tensor<3xf4E2M1FN>", "070802"),
        ("dense<[464.0, 500.0, -500.0]> : tensor<3xf8E4M3FN>", "7e7fff"),
        ("dense<[4.882810e-04, 1.4, 1.5, 3.0, 0.0, 1.0e60]> : tensor<6xf8E8M0FNU>", "747f808100ff"),
        # Just above a tie, by less than a double can tell.
        ("dense<16777217.000000000001> : tensor<f32>", "0100804b"),
        ("dense<2.5000000000000000000001> : tensor<f4E2M1FN>", "05"),
        ('dense<"0x010F"> : tensor<2xf4E2M1FN>', "010f"),
        ('dense<"0x0000803F"> : tensor<9xf32>', "0000803f"),
        ('dense<"0x01000100"> : tensor<4xi1>', "01000100"),
        ('dense<"0x0501"> : tensor<9xi1>', "010001000000000001"),
        ('dense<"0xFF"> : tensor<4xi1>', "01"),
        ("dense<tensor<2xf16> : [1.0 : f16, 2.0 : f16]>", "003c0040"),
        ("dense<tensor<2x!tosa.mxint8> : [64 : i8, -64 : i8]>", "40c0"),
        ('dense<["0x40", "0xC0"]> : tensor<2x!tosa.mxint8>', "40c0"),
        ("dense<[64, -64]> : tensor<2xmxi8>", "40c0"),
        ("sparse<[[0, 1], [1, 0]], [5, 6]> : tensor<2x2xi8>", "00050600"),
        ("sparse<[1, 2], 7> : tensor<4xi8>", "00070700"),
        ('sparse<1, "0x09"> : tensor<2x2xi8>', "00000009"),
        ("sparse<[], []> : tensor<2xi8>", "0000"),
        ("sparse<[[1], [1]], [5, 6]> : tensor<2xi8>", "0005"),
        ('sparse<[[2], [0]], "0x0100"> : tensor<3xi1>', "000001"),
        ("sparse<> : tensor<2xi8>", "00"),
    ],
)
def test_bits(text, data):
    assert bytes(constant(text).decode()).hex() == data


@pytest.mark.parametrize(
    ("text", "data", "scales"),
    [
        (f"dense<{blocks('f4E2M1FN', '0.5, 4.0 : f8E8M0FNU', '2x32')} : 1.5 : f4E2M1FN>", "03", "7e81"),
        (f"dense<{blocks('mxi8', '0x7FF8000000000000')} : [{', '.join(['64 : i8'] * 32)}]>", "40" * 32, "ff"),
        (f'dense<"0x{"010f" * 16}"> : {blocks("f4E2M1FN", "5.877470e-39")}', "010f" * 16, "00"),
    ],
)
def test_block_scaled(text, data, scales):
    assert (constant(text).decode().hex(), constant(text).scales.hex()) == (data, scales)


def test_scales_are_read_as_mlir_reads_them():
    scales = "1.4999999999999999999999, 1.49999999, -0.0, 0x4000000000000000, 0x7FF0000000000000, 1.0e-300"
    text = f"dense<{blocks('f8E5M2', scales, '6x32')} : 1.0 : f8E5M2>"
    printed = arm("tosa-opt", input=f"module attributes {{my.data = {text}}} {{}}", check=True).stdout
    assert constant(text).scales == tosa_mx.parse(printed).annotations["my.data"].scales
    assert constant(text).scales.hex() == "807f0080ff00"


def test_the_type_of_an_element_may_be_an_alias():
    model = tosa_mx.parse("!e = f16\nmodule attributes {my.data = dense<tensor<2x!e> : 1.0 : !e>} {}")
    assert model.annotations["my.data"].decode().hex() == "003c"


def test_only_builtin_resources_hold_constants():
    ours, theirs = 'builtin: { w: "0x0100000007" }', 'external_resources: { tool: { w: "0x0100000009" } }'
    text = "dense_resource<w> : tensor<1xi8>"
    assert constant(text, f"{{-# dialect_resources: {{ {ours} }}, {theirs} #-}}").values == (7,)
    assert constant(text, f"{{-# {theirs} #-}}").unavailable


def test_a_nan_scale_as_mlir_prints_it_is_read_with_a_warning():
    model = model_with(f"dense<{blocks('f8E5M2', '0xFF')} : 1.0 : f8E5M2>")
    assert model.operations[0].attributes["values"].scales == b"\xff"
    assert [(warning.severity, warning.code) for warning in model.warnings] == [
        ("warning", "ambiguous-literal")
    ]


def test_resources():
    section = '{-# dialect_resources: { builtin: { "a/b c": "0x040000000000803F00000040" } } #-}'
    assert constant('dense_resource<"a/b c"> : tensor<2xf32>', section).values == (1.0, 2.0)
    with pytest.raises(tosa_mx.ParseError, match="holds 8 bytes, but 3 elements of f32 take 12"):
        constant('dense_resource<"a/b c"> : tensor<3xf32>', section)
    with pytest.raises(UnsupportedError, match="'__elided__' is not in the file"):
        constant("dense_resource<__elided__> : tensor<2xf32>", section).decode()


@pytest.mark.parametrize(
    "format",
    [formats.F32, formats.F16, formats.BF16, formats.F8E8M0FNU, *list(formats.MX)[:-1]],
    ids=str,
)
def test_decimals_at_and_beside_ties_round_as_in_mlir(format):
    rng = random.Random(0)
    decimals = []
    with localcontext(prec=400):
        for code in [0, 1, format.largest_code - 1, *rng.choices(range(format.largest_code), k=60)]:
            tie = (Decimal(format.value_of(code)) + Decimal(format.value_of(code + 1))) / 2
            decimals += [f"{tie * (1 + nudge * Decimal('1e-30')):.200e}" for nudge in (-1, 0, 1)]
    text = f"dense<[{', '.join(decimals)}]> : tensor<{len(decimals)}x{format}>"
    printed = arm("tosa-opt", input=f"module attributes {{my.data = {text}}} {{}}", check=True).stdout
    assert constant(text).decode() == bytes.fromhex(re.search(r'"0x(\w+)"', printed)[1])


def test_doubles_read_back():
    rng = random.Random(0)
    values = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-320, 308) for _ in range(200)]
    text = f"dense<[{', '.join(f'{value:.17e}' for value in values)}]> : tensor<200xf64>"
    assert constant(text).decode() == struct.pack("<200d", *values)


def resource_model(value, data, scales=", {2.0, 0.5}"):
    element = f"!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{value}"
    return f"""func.func @main() -> tensor<64xf32> {{
      %w = tosa.const values(dense_resource<w> : tensor<64x{element}{scales}>>) : () -> tensor<64x{element}>>
      %y = tosa.cast %w : (tensor<64x{element}>>) -> tensor<64xf32>
      return %y : tensor<64xf32>
    }}
    {{-# dialect_resources: {{ builtin: {{ w: "0x01000000{data}" }} }} #-}}"""


@pytest.mark.parametrize(
    ("value", "data", "values"),
    [
        ("f8E4M3FN", "3C" * 64, [1.5] * 4),
        ("!tosa.mxint8", "40C02000" * 16, [1, -1, 0.5, 0]),
        ("f4E2M1FN", "21F7" * 16, [0.5, 1, 6, -6]),
        ("f6E2M3FN", "8130FC" * 16, [0.125, 0.25, 0.375, -7.5]),
    ],
)
def test_a_block_scaled_resource_runs(value, data, values):
    (result,) = tosa_mx.run(tosa_mx.parse(resource_model(value, data))).values()
    assert result.tolist() == [scale * each for scale in (2, 0.5) for each in values * 8]


@pytest.mark.parametrize("format", formats.MX, ids=str)
def test_a_block_scaled_resource_means_what_it_does_to_arms_serializer(tmp_path, format):
    data = random.Random(0).randbytes(8 * format.bits).hex()
    text = resource_model("!tosa.mxint8" if format.is_fixed_point else format, data)
    arm("tosa-translate", "--serialize", "-o", tmp_path / "m.tosa", input=text, check=True)
    ours, theirs = (tosa_mx.run(model) for model in (tosa_mx.parse(text), tosa_mx.load(tmp_path / "m.tosa")))
    assert [each.tobytes() for each in ours.values()] == [each.tobytes() for each in theirs.values()]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("f8E4M3FN", "3C" * 4), 1, "holds 4 bytes, but 64 elements of f8E4M3FN take 64"),
        (("f8E4M3FN", "3C"), 1, "holds 1 bytes"),
        (("f6E3M2FN", "3C" * 49), 1, "take 48"),
        (("f8E4M3FN", "3C" * 64, ""), 1, "lists 0 scales"),
        (("f4E2M1FN", "01" * 64), 3, "Arm's tools read it as packed"),
    ],
)
def test_a_block_scaled_resource_that_does_not_fit(arguments, status, message):
    with pytest.raises(tosa_mx.Error, match=message) as caught:
        tosa_mx.run(tosa_mx.parse(resource_model(*arguments)))
    assert caught.value.status == status


@pytest.mark.parametrize(
    ("type_", "data", "codes"),
    [("3xi4", "F107", "010f07"), ("3xi4", "010F07", "010f07"), ("5xf6E2M3FN", "8130FC15", "0102033f15")],
)
def test_the_length_of_a_plain_resource_tells_whether_it_is_packed(type_, data, codes):
    section = f'{{-# dialect_resources: {{ builtin: {{ w: "0x01000000{data}" }} }} #-}}'
    assert constant(f"dense_resource<w> : tensor<{type_}>", section).decode().hex() == codes
