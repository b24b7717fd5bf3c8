import re

import numpy as np
import pytest

import tosa_mx
from support.models import run_file_on_arm, tosa_opt_errors
from support.outside import reference_data
from tosa_mx.flatbuffer import write_flatbuffer
from tosa_mx.formats import BOOL, F4E2M1FN, MX, MXINT8
from tosa_mx.ir.types import spell
from tosa_mx.rewrites import upgrade_model
from tosa_mx.text import write_text

X = {"x": np.random.default_rng(0).normal(0, 3, (1, 4, 64)).astype(np.float32)}
STRICT = "--tosa-validate=strict-op-spec-alignment"
SUM = "%sum = tosa.max_shape %pad, %pad : (!tosa.shape<4>, !tosa.shape<4>) -> !tosa.shape<4> "
SIZE = "block_size<BLOCK_SIZE_32>"


def pair(outer):
    """The types of the data and the scales of a tensor whose last dimension is 64."""
    return f"tensor<{outer}x64x!v>, tensor<{outer}x2xf8E8M0FNU>"


def shape(name, *sizes):
    values = f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
    return f"%{name} = tosa.const_shape values({values}) : () -> !tosa.shape<{len(sizes)}>"


def weights(outer, format):
    """Four rows: the scales hold both ends of their range, and a NaN."""
    codes = [f"{code % min(1 << format.bits, 120):02X}" for code in range(3, 259)]
    data = str([[[f"0x{code}" for code in codes[at : at + 64]] for at in range(0, 256, 64)]]).replace(
        "'", '"'
    )
    data = data if format is MXINT8 else f'"0x{"".join(codes)}"'
    types = pair(outer).split(", ")
    return f"""
%w = tosa.const values(dense<{data}> : {types[0]}) : () -> {types[0]}
%ws = tosa.const values(dense<"0x7F80007E7DFF7F81"> : {types[1]}) : () -> {types[1]}"""


QUANTISE = f"%q:2 = tosa.cast_to_block_scaled %x {SIZE} : (tensor<1x4x64xf32>) -> ({pair('1x4')})"


def linear(format):
    return f"""{QUANTISE} {weights("1x4", format)}
%y = tosa.matmul_t_block_scaled %q#0, %q#1, %w, %ws {SIZE}
  : ({pair("1x4")}, {pair("1x4")}) -> tensor<1x4x4xf32>"""


def convolution(format):
    return f"""{QUANTISE} {weights("2x2x1", format)}
{shape("image", 1, 2, 2, 64)} {shape("pad", 0, 0, 1, 2)} {shape("stride", 1, 2)} {shape("dilation", 1, 3)}
%i:2 = tosa.reshape_block_scaled %q#0, %q#1, %image {SIZE}
  : ({pair("1x4")}, !tosa.shape<4>) -> ({pair("1x2x2")})
%bias = tosa.const values(dense<[0.5, -1.0]> : tensor<2xf32>) : () -> tensor<2xf32>
%y = tosa.conv2d_block_scaled %i#0, %i#1, %w, %ws, %bias, %pad, %stride, %dilation {SIZE}
  : ({pair("1x2x2")}, {pair("2x2x1")}, tensor<2xf32>,
     !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x1x3x2xf32>"""


def embedding(format):
    lookup = "tensor<1x2xi32>, tensor<1xi32>"
    return f"""{weights("1x4", format)}
%at = tosa.const values(dense<[[2, 0]]> : tensor<1x2xi32>) : () -> tensor<1x2xi32>
%rows = tosa.const values(dense<2> : tensor<1xi32>) : () -> tensor<1xi32>
%g:2 = tosa.row_gather_block_scaled %w, %ws, %at, %rows {SIZE} : ({pair("1x4")}, {lookup}) -> ({pair("1x4")})
%f = tosa.cast_from_block_scaled %g#0, %g#1 {SIZE} : ({pair("1x4")}) -> tensor<1x4x64xbf16>
%wide = tosa.cast %f : (tensor<1x4x64xbf16>) -> tensor<1x4x64xf32>
%h = tosa.row_gather_block_scaled %wide, %at, %rows block_size<BLOCK_SIZE_1>
  : (tensor<1x4x64xf32>, {lookup}) -> tensor<1x4x64xf32>
{shape("flat", 256)}
%y = tosa.reshape_block_scaled %h, %flat block_size<BLOCK_SIZE_1>
  : (tensor<1x4x64xf32>, !tosa.shape<1>) -> tensor<256xf32>"""


def in_a_branch(format):
    region = f"^bb0(%a: tensor<1x4x64xf32>): {linear(format).replace('%x', '%a').replace('%y', '%z')}"
    region += " tosa.yield %z : tensor<1x4x4xf32>"
    return f"""%c = tosa.const values(dense<true> : tensor<i1>) : () -> tensor<i1>
%y = "tosa.cond_if"(%c, %x) ({{ {region} }}, {{ {region} }})
  : (tensor<i1>, tensor<1x4x64xf32>) -> tensor<1x4x4xf32>"""


def model_of(
    body,
    format=F4E2M1FN,
    arguments="",
    more=("", ""),
    extensions="mxfp, mxfp_conv, bf16, fp8e4m3, fp8e5m2, controlflow",
):
    result = body.rpartition("-> ")[2] + more[1]
    return tosa_mx.parse(f"""!v = {spell(format)}
module attributes {{tosa.target_env = #tosa.target_env<specification_version = "1.1.draft", level = "8k",
    profiles = [pro_fp], extensions = [{extensions}]>}} {{
func.func @main(%x: tensor<1x4x64xf32>{arguments}) -> ({result}) {{
{body} return %y{more[0]} : {result} }} }}""")


def bits(results):
    return {name: np.asarray(array).tobytes() for name, array in results.items()}


def deprecated_in(text):
    return re.findall(r"tosa\.(\w+)_block_scaled", text)


GRAPHS = [
    (graph, format)
    for graph in (linear, convolution, embedding, in_a_branch)
    for format in MX
    if (graph, format) != (convolution, MXINT8)
]


@pytest.mark.parametrize(("graph", "format"), GRAPHS)
def test_the_same_bits(graph, format):
    model = model_of(graph(format), format)
    upgraded, left = upgrade_model(model)
    text = write_text(upgraded)
    assert (left, deprecated_in(text), "mxfp" in text, "xf8E8M0FNU>" in text) == ([], [], False, False)
    report = tosa_mx.check(upgraded)  # the latest draft has removed ROW_GATHER too, which is a warning
    assert report.ok and all(each.message.startswith("tosa.row_gather:") for each in report.diagnostics)
    assert bits(tosa_mx.run(tosa_mx.parse(text), X)) == bits(tosa_mx.run(model, X))


def test_tosa_opt_validates_them_under_their_new_targets():
    texts = [write_text(upgrade_model(model_of(graph(format), format))[0]) for graph, format in GRAPHS]
    assert tosa_opt_errors(texts, STRICT) == []


@pytest.mark.parametrize("graph", [linear, convolution, embedding])
def test_arms_model_agrees(graph, tmp_path):
    model = model_of(graph(F4E2M1FN))
    results = []
    for name, each in (("old.tosa", model), ("new.tosa", upgrade_model(model)[0])):
        (tmp_path / name).write_bytes(write_flatbuffer(each))
        results.append(run_file_on_arm(tmp_path / name, X, ["out0"])["out0"])
    np.testing.assert_allclose(*results, rtol=1e-6, atol=1e-30)


def test_the_target_gains_just_what_the_new_operators_need():
    upgraded, _ = upgrade_model(model_of(embedding(F4E2M1FN), extensions="fft, mxfp"))
    assert set(upgraded.annotations["tosa.target_env"].extensions) == {
        "fft",
        "bf16",
        "mx_common",
        "mx_fp4e2m1",
    }


def moved(perms):
    data, scales = "tensor<{}x64x!v>", "tensor<{}x2xf8E8M0FNU>"
    lines = [QUANTISE]
    for index, (type_, last) in enumerate([(data, 64), (scales, 2)]):
        square = type_.format("2x2")
        lines += [
            shape(f"s{index}", 2, 2, last),
            f"%r{index} = tosa.reshape %q#{index}, %s{index}",
            f": ({type_.format('1x4')}, !tosa.shape<3>) -> {square}",
            f"%t{index} = tosa.transpose %r{index} perms({perms[index]}) : ({square}) -> {square}",
        ]
    return (
        "\n".join(lines)
        + f"%y = tosa.cast_from_block_scaled %t0, %t1 {SIZE} : ({pair('2x2')}) -> tensor<2x2x64xf32>"
    )


def test_plain_operators_that_move_data_and_scales_alike():
    upgraded, left = upgrade_model(model_of(moved([[1, 0, 2]] * 2)))
    rounded = tosa_mx.from_block_scaled(tosa_mx.to_block_scaled(X["x"], "f4E2M1FN"), "f32")
    assert left == []
    assert np.array_equal(tosa_mx.run(upgraded, X)["out0"], rounded.reshape(2, 2, 64).transpose(1, 0, 2))


@pytest.mark.parametrize(
    ("model", "stays", "reason"),
    [
        (lambda: model_of(moved([[1, 0, 2], [0, 1, 2]])), ["cast_to", "cast_from"], "not made as a pair"),
        (
            lambda: model_of(linear(F4E2M1FN).replace("%q#0, %q#1, %w, %ws", "%q#0, %ws, %w, %ws")),
            ["cast_to", "matmul_t"],
            "the data 'q' (tosa.cast_to_block_scaled) and the scales 'ws' (tosa.const)",
        ),
        (
            lambda: model_of(
                linear(F4E2M1FN).replace("%w, %ws", "%w, %s"), arguments=", %s: tensor<1x4x2xf8E8M0FNU>"
            ),
            ["cast_to", "matmul_t"],
            "'s' is an input",
        ),
        (
            lambda: model_of(linear(F4E2M1FN), more=(", %q#1", ", tensor<1x4x2xf8E8M0FNU>")),
            ["cast_to"],
            "still used apart",
        ),
        (
            lambda: model_of(
                convolution(F4E2M1FN).replace("%bias, %pad", "%bias, %sum").replace("%y =", SUM + "%y =")
            ),
            ["cast_to", "reshape", "conv2d"],
            "its pad is not a tosa.const_shape",
        ),
    ],
)
def test_what_stays_is_reported(model, stays, reason):
    upgraded, left = upgrade_model(model())
    text = write_text(upgraded)
    assert deprecated_in(text) == stays
    assert [(each.severity, each.code) for each in left] == [("warning", "not-upgraded")] * len(stays)
    assert reason in left[-1].message
    assert "mxfp" in text
    assert tosa_opt_errors([text]) == []


@pytest.mark.parametrize(
    "operation",
    [
        f"%y = tosa.cast_from_block_scaled %x {SIZE} : (tensor<32xf64>) -> tensor<32xf32>",
        f"%y:2 = tosa.reshape_block_scaled %x {SIZE} : (tensor<32xf64>) -> ({pair('1')})",
    ],
)
def test_an_operator_that_could_not_be_checked_stays(operation):
    model = tosa_mx.parse(f"!v = f4E2M1FN func.func @main(%x: tensor<32xf64>) {{ {operation} return }}")
    (warning,) = upgrade_model(model)[1]
    assert "not upgraded: f64 is not a TOSA element type" in warning.message


@pytest.mark.parametrize("name", ["et_conv_fp8", "et_linear_fp4", "et_linear_fp8", "et_llama_fp4"])
@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
def test_exports(cli, tmp_path, name, suffix):
    folder, output = reference_data(f"models/{name}"), tmp_path / f"new{suffix}"
    outcome = cli("convert", folder / "model.tosa", "--upgrade", "-o", output)
    (note,) = outcome.err.splitlines()
    assert (outcome.status, outcome.out) == (0, "") and "--scale-rule rceil" in note
    old, new = tosa_mx.load(folder / "model.tosa"), tosa_mx.load(output)
    ports = old.functions[0].inputs
    inputs = {
        port.tensor_name: np.load(folder / ("mask.npy" if port.type.element is BOOL else "x.npy"))
        for port in ports
    }
    assert deprecated_in(write_text(new)) == []
    assert bits(tosa_mx.run(new, inputs)) == bits(tosa_mx.run(old, inputs))
