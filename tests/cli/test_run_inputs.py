"""`run` with named and random inputs, and what it shows."""

import sys
import threading

import ml_dtypes
import numpy as np
import pytest

from support.memory import traced_memory
from support.one_operator import model_text, mx
from tosa_mx.cli import terminal

SUBTRACT = model_text("sub", [("?xi32", None)] * 2, ["?xi32"])
DEPRECATED = """!f = tensor<32xf32>
!d = tensor<32xf4E2M1FN>
!s = tensor<1xf8E8M0FNU>
func.func @main(%x: !f) -> !f {
  %a:2 = tosa.cast_to_block_scaled %x block_size<BLOCK_SIZE_32> : (!f) -> (!d, !s)
  %b:2 = tosa.cast_to_block_scaled %x block_size<BLOCK_SIZE_32> : (!f) -> (!d, !s)
  %y = tosa.cast_from_block_scaled %a#0, %b#1 block_size<BLOCK_SIZE_32> : (!d, !s) -> !f
  return %y : !f
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(SUBTRACT)
    np.save("a.npy", np.int32([7, 9, 11]))
    np.save("b.npy", np.int32([1, 2, 3]))
    np.savez("one.npz", anything=np.int32([1, 2, 3]))
    np.savez("first.npz", x0=np.int32([7, 9, 11]))
    np.savez("lr=0.1.npz", x0=np.int32([7, 9, 11]), x1=np.int32([1, 2, 3]))
    np.savez("stale.npz", x0=np.int32([7, 9, 11]), x1=np.int32([0, 0, 0]))
    return tmp_path


@pytest.mark.parametrize(
    "inputs",
    [
        "x0=a.npy x1=b.npy",
        "x1=b.npy --max-iterations 5 %x0=a.npy",
        "arg0=a.npy x1=one.npz",
        "x0=a.npy x1=lr=0.1.npz",
        "lr=0.1.npz",
        "stale.npz x1=b.npy",
        "a.npy x1=b.npy",
        "first.npz x1=b.npy --random",
    ],
)
def test_inputs_by_name(cli, inputs):
    assert cli("run", "m.mlir", *inputs.split()) == (0, "out0: tensor<3xi32>\n[6 7 8]\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs x0: tensor<?xi32>, x1: tensor<?xi32>; "),
        ("x0=a.npy", "needs x1: tensor<?xi32>; "),
        ("x0=a.npy y=b.npy --random", "no input 'y'; it takes x0: "),
        ("x0=a.npy arg0=b.npy", "'x0' is given twice"),
        ("a.npy b.npy", "name them: x0=FILE x1=FILE"),
        ("x0=a.npy x1=b.npy stale.npz", "stale.npz would not be used"),
        ("x0= x1=b.npy", "name a file after 'x0='"),
        ("x0=absent.npy x1=b.npy", "absent.npy"),
        ("one.npz --random", "found 'anything'"),
        ("stale.npz --seed 1", "go with --random"),
        ("--random --seed -1", "whole number"),
        ("--random --save-inputs in.npy", "npz"),
        ("--random --save-inputs y.npz -o y.npz", "is the same file"),
        ("first.npz --random --save-inputs first.npz", "would replace the input"),
        ("--random --save-inputs in.npz -o absent/y.npz", "does not exist"),
    ],
)
def test_a_wrong_call_says_why_and_writes_nothing(cli, folder, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    outcome = cli("run", "m.mlir", *arguments.split())
    assert (outcome.status, outcome.out) == (2, "") and message in outcome.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("given", ["x0=a.npy", "first.npz"])
def test_random_makes_up_only_the_rest_and_saves_them_all(cli, given):
    outcome = cli("run", "m.mlir", given, "--random", "--seed", 5, "--save-inputs", "in.npz", "-o", "y.npz")
    assert outcome == (0, "out0: tensor<3xi32>\n", "tosa-mx: note: seed 5 made up x1: tensor<3xi32>\n")
    with np.load("in.npz") as inputs, np.load("y.npz") as outputs:
        assert inputs["x0"].tolist() == [7, 9, 11]
        assert np.array_equal(outputs["out0"], inputs["x0"] - inputs["x1"])


def test_a_seed_fixes_the_inputs(cli):
    first, again, other = (
        cli("run", "m.mlir", "--random", *seed).out for seed in ([], ["--seed=0"], ["--seed=1"])
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("f32", np.float32),
        ("f16", np.float16),
        ("i1", bool),
        ("i8", np.int8),
        ("bf16", float),
        (mx("f4E2M1FN"), float),
    ],
)
def test_values_are_printed_as_numpy_prints_the_numbers(cli, folder, element, dtype):
    x, source = (
        np.resize([6, -1, 0, 2, 4], (40, 64)),
        "f32" if "block" in element or "16" in element else "i16",
    )
    (folder / "m.mlir").write_text(model_text("cast", [(f"40x64x{source}", None)], [f"40x64x{element}"]))
    np.save("x.npy", x)
    printed = cli("run", "m.mlir", "x.npy").out.partition("\n")[2]
    assert printed == f"{x.astype(dtype)}\n" and "..." in printed


def test_a_named_input_brings_its_scales(cli, folder):
    (folder / "m.mlir").write_text(model_text("cast", [(f"32x{mx('f4E2M1FN')}", None)], ["32xf32"]))
    np.save("w.npy", np.full(32, 1.5, ml_dtypes.float4_e2m1fn))
    np.save("w_scale.npy", np.uint8([129]))
    assert cli("run", "m.mlir", "x0=w.npy").out.endswith(f"{np.full(32, 6.0)}\n")
    (folder / "m.mlir").write_text(model_text("abs", [("32xf32", None)], ["32xf32"]))
    assert "is block-scaled" in cli("run", "m.mlir", "x0=w.npy").err


@pytest.mark.parametrize(
    "inputs",
    ["w=w.npy w_scale=w_scale.npy", "w=w.npz w_scale=w.npz", "w.npz w_scale=w_scale.npy", "w.npz --random"],
)
def test_codes_and_scales_can_be_two_inputs(cli, folder, inputs):
    operands, size = [("32xf4E2M1FN", None), ("1xf8E8M0FNU", None)], "#tosa.block_size<BLOCK_SIZE_32>"
    text = model_text("cast_from_block_scaled", operands, ["32xf32"], f"block_size = {size}")
    (folder / "m.mlir").write_text(text.replace("%x0", "%w").replace("%x1", "%w_scale"))
    np.save("floats.npy", np.full(32, 24, np.float32))
    assert cli("convert", "floats.npy", "--to", "f4E2M1FN", "-o", "w.npy").status == 0
    assert cli("convert", "w.npy", "-o", "w.npz").status == 0
    assert cli("run", "m.mlir", *inputs.split()).out.endswith(f"{np.full(32, 24.0)}\n")


def test_the_exporters_scale_rule_is_named_once_unless_one_is_given(cli, folder):
    (folder / "m.mlir").write_text(DEPRECATED)
    err = cli("run", "m.mlir", "--random").err
    assert (err.count("--scale-rule rceil"), err.count("[deprecated]")) == (1, 1)
    assert "2 tosa.cast_to_block_scaled, 1 tosa.cast_from_block_scaled" in err
    assert "rceil" not in cli("run", "m.mlir", "--random", "--scale-rule", "tosa").err
    assert cli("convert", "m.mlir", "--upgrade", "-o", "new.mlir").err.count("--scale-rule rceil") == 1
    assert "rceil" not in cli("convert", "m.mlir", "-o", "same.mlir").err
    (folder / "m.mlir").write_text(model_text("cast", [("32xf32", None)], [f"32x{mx('f4E2M1FN')}"]))
    assert "rceil" not in cli("run", "m.mlir", "--random").err


@pytest.mark.parametrize(
    ("source", "target", "numbers", "is_suspect"),
    [
        ("f32", "i8", np.float32([0, 255]), True),
        ("i8", "f32", np.uint8([0, 255]), True),
        *(("f32", "i8", np.float32(each), False) for each in ([0, 127], [-1, 200], [0.5, 200], [0, 256])),
    ],
)
def test_a_uint8_that_was_exported_as_i8_is_pointed_out(cli, folder, source, target, numbers, is_suspect):
    (folder / "m.mlir").write_text(model_text("cast", [(f"2x{source}", None)], [f"2x{target}"]))
    np.save(folder / "x.npy", numbers)
    assert ("torch-mlir writes uint8 as i8" in cli("run", "m.mlir", "x.npy").err) == is_suspect


def test_only_a_long_run_shows_progress(cli, capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(terminal, "_BAR_DELAY_SECONDS", 3600)
    assert cli("run", "m.mlir", "stale.npz").err == ""
    monkeypatch.setattr(terminal, "_BAR_DELAY_SECONDS", 0)
    asked = threading.Event()
    with terminal.progress_if_long("running", lambda: asked.set() or 3, 4):
        assert asked.wait(60)
    assert capsys.readouterr().err.endswith("] 3/4\r\r\x1b[K")


def test_an_input_is_freed_after_its_last_use(cli, tmp_path):
    x = np.ones((512, 8192), np.float32)
    whole, column = "tensor<512x8192xf32>", "tensor<512x1xf32>"
    (tmp_path / "m.mlir").write_text(
        f"""func.func @main(%x: {whole}) -> {whole} {{
          %times = tosa.const_shape values(dense<[1, 8192]> : tensor<2xindex>) : () -> !tosa.shape<2>
          %largest = tosa.reduce_max %x axis(1) : ({whole}) -> {column}
          %y = tosa.tile %largest, %times : ({column}, !tosa.shape<2>) -> {whole}
          return %y : {whole}
        }}"""
    )
    np.savez(tmp_path / "x.npz", x=x)
    assert cli("run", tmp_path / "m.mlir", tmp_path / "x.npz").status == 0  # the imports are not counted
    with traced_memory() as memory:
        status = cli("run", tmp_path / "m.mlir", tmp_path / "x.npz").status
    assert status == 0
    assert memory.peak < 1.75 * x.nbytes  # the input beside the output would be 2
