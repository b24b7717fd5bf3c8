"""What would give a doubtful result is an error unless it is allowed, in the command and in Python."""

from pathlib import Path

import numpy as np
import pytest

import tosa_mx
from tosa_mx.cli.main import command_parser

ADD = """func.func @main(%a: tensor<2xf16>, %b: tensor<2xf16>) -> tensor<2xf16> {
  %y = tosa.add %a, %b : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xf16>
  return %y : tensor<2xf16> }"""
WIDE = """func.func @main() -> tensor<2xf64> {
  %y = tosa.const values(dense<[-1.0e39, 2.0]> : tensor<2xf64>) : () -> tensor<2xf64>
  return %y : tensor<2xf64> }"""
TO_I8 = """func.func @main(%x: tensor<2xf32>) -> tensor<2xi8> {
  %zero = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %down = tosa.floor %x : (tensor<2xf32>) -> tensor<2xf32>
  %up = tosa.ceil %x : (tensor<2xf32>) -> tensor<2xf32>
  %negative = tosa.greater %zero, %x : (tensor<1xf32>, tensor<2xf32>) -> tensor<2xi1>
  %whole = tosa.select %negative, %up, %down : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %y = tosa.cast %whole : (tensor<2xf32>) -> tensor<2xi8>
  return %y : tensor<2xi8> }"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layer(first_weight, length=32):
    x, w = f"tensor<1x1x{length}xf32>", f"tensor<1x{length}x1xf32>"
    weights = ", ".join([f"[{first_weight}]"] + ["[1.0]"] * (length - 1))
    return f"""func.func @main(%x: {x}) -> tensor<1x1x1xf32> {{
      %w = tosa.const values(dense<[[{weights}]]> : {w}) : () -> {w}
      %z = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
      %y = tosa.matmul %x, %w, %z, %z : ({x}, {w}, tensor<1xf32>, tensor<1xf32>) -> tensor<1x1x1xf32>
      return %y : tensor<1x1x1xf32> }}"""


@pytest.mark.parametrize(("text", "reason"), [(layer("1.0", 48), "48, is not a"), (ADD, "no matrix product")])
def test_quantising_no_layer_is_an_error(cli, text, reason):
    Path("m.mlir").write_text(text)
    status, out, err = cli("convert", "m.mlir", "--to", "f4E2M1FN", "-o", "q.tosa")
    assert (status, out, reason in err, Path("q.tosa").exists()) == (2, "", True, False)
    with pytest.raises(tosa_mx.Error, match=reason):
        tosa_mx.quantize(tosa_mx.parse(text), "f4E2M1FN")


# 3.4e38 rounds up to 2^128, and a NaN takes the other 31 weights of its block with it.
@pytest.mark.parametrize(("weight", "lost"), [("3.4e38", "1 finite number "), ("0x7FC00000", "31 finite")])
def test_a_finite_weight_stays_finite_unless_allowed(cli, weight, lost):
    Path("m.mlir").write_text(layer(weight))
    arguments = ["convert", "m.mlir", "--to", "f4E2M1FN", "-o", "q.tosa"]
    status, _, err = cli(*arguments)
    assert (status, lost in err, Path("q.tosa").exists()) == (2, True, False)
    assert cli(*arguments, "--allow-overflow").status == 0
    with pytest.raises(tosa_mx.Error, match=lost):
        tosa_mx.quantize(tosa_mx.load("m.mlir"), "f4E2M1FN")
    model = tosa_mx.quantize(tosa_mx.load("m.mlir"), "f4E2M1FN", allow_overflow=True)
    assert not np.isfinite(tosa_mx.run(model, [np.ones((1, 1, 32), np.float32)])["out0"])


def test_a_huge_weight_that_fits_is_quantised():
    model = tosa_mx.quantize(tosa_mx.parse(layer("1.7e38")), "f4E2M1FN")
    assert tosa_mx.run(model, [np.eye(1, 32, dtype=np.float32)[None]])["out0"].item() == 2.0**127


def test_legalizing_keeps_a_constant_finite_unless_allowed(cli):
    Path("m.mlir").write_text(WIDE)
    for arguments in (["run", "m.mlir"], ["convert", "m.mlir", "-o", "legal.tosa"]):
        status, _, err = cli(*arguments, "--legalize")
        assert (status, "--allow-overflow" in err) == (1, True)
        assert cli(*arguments, "--legalize", "--allow-overflow").status == 0
    model = tosa_mx.parse(WIDE)
    assert tosa_mx.run(model, legalize=True, allow_overflow=True)["out0"].tolist() == [-np.inf, 2]
    assert tosa_mx.run(tosa_mx.legalize(model, allow_overflow=True))["out0"].tolist() == [-np.inf, 2]


@pytest.mark.filterwarnings("ignore::tosa_mx.RoundingWarning")
@pytest.mark.parametrize(("number", "cause", "allowed"), [(np.nan, "meets a NaN", 0), (200.5, "uint8", 127)])
def test_a_doubtful_cast_stops_the_run_unless_allowed(cli, number, cause, allowed):
    Path("m.mlir").write_text(TO_I8)
    np.save("x.npy", x := np.float32([-1.5, number]))
    status, _, err = cli("run", "m.mlir", "x.npy", "-o", "y.npz")
    assert (status, cause in err, "index [1]" in err, Path("y.npz").exists()) == (3, True, True, False)
    assert cli("run", "m.mlir", "x.npy", "-o", "y.npz", "--allow-overflow").status == 0
    assert np.load("y.npz")["out0"].tolist() == [-1, allowed]
    with pytest.raises(tosa_mx.Error, match=cause):
        tosa_mx.run(tosa_mx.parse(TO_I8), [x])


def test_a_cast_that_is_not_torch_mlirs_saturates():
    model = tosa_mx.parse(TO_I8.replace("tosa.cast %whole", "tosa.cast %x"))
    assert tosa_mx.run(model, [np.float32([-1.5, 200.5])])["out0"].tolist() == [-2, 127]


def test_python_makes_up_the_inputs_that_the_command_does(cli):
    Path("m.mlir").write_text(ADD)
    cli("run", "m.mlir", "--random", "--seed", "7", "--save-inputs", "in.npz", "-o", "out.npz")
    outputs = tosa_mx.run(tosa_mx.parse(ADD), random=True, seed=7, save_inputs="a.npz", output="b.npz")
    inputs = np.load("in.npz")
    assert outputs["out0"].tolist() == (inputs["a"] + inputs["b"]).tolist()
    assert [Path(name).read_bytes() for name in ("a.npz", "b.npz")] == [
        Path(name).read_bytes() for name in ("in.npz", "out.npz")
    ]


def test_python_names_the_inputs_that_it_adds_to_those_given():
    model = tosa_mx.parse(ADD)
    with pytest.warns(UserWarning, match="lack 'b'"):
        tosa_mx.run(model, {"a": np.float16([1, 2])}, random=True, save_inputs="in.npz")
    assert np.load("in.npz")["a"].tolist() == [1, 2]
    with pytest.raises(tosa_mx.Error, match="is missing"):
        tosa_mx.run(model, {"c": np.float16([1, 2])}, random=True)


@pytest.mark.parametrize("options", [{"seed": 1}, {"random": True, "seed": -1}, {"output": "y.npy"}])
def test_python_refuses_an_idle_or_wrong_keyword(options):
    with pytest.raises(tosa_mx.Error, match=next(reversed(options))):
        tosa_mx.run(tosa_mx.parse(ADD), [np.float16([1, 2])] * 2, **options)


def test_each_flag_of_run_is_a_keyword():
    flags = set(vars(command_parser("run").parse_args([]))) - {"main", "model", "inputs"}
    in_target = {"spec_version", "profiles", "extensions", "level"}
    of_test_folders = {"test_desc", "output_dir", "load_variables"}
    assert flags - set(tosa_mx.run.__kwdefaults__) == in_target | of_test_folders


def test_python_passes_on_the_warnings_that_the_command_prints():
    with pytest.warns(UserWarning, match="tosa-mx check finds"):
        tosa_mx.save(tosa_mx.parse(WIDE), "wide.mlir")
    block = "tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN{}>>"
    model = tosa_mx.parse(f"""func.func @main() -> {block.format("")} {{
      %y = tosa.const values(dense<{block.format(", {0xFF}")} : 1.0 : f4E2M1FN>) : () -> {block.format("")}
      return %y : {block.format("")} }}""")
    with pytest.warns(UserWarning, match="0xFF is taken as NaN"):
        tosa_mx.run(model)
