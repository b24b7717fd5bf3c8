"""`compare --device` finds the faults of IREE 3.14, with the example as the device."""

import shlex
import sys

import numpy as np
import pytest
import test_manual

import tosa_mx
from support.fake_devices import operators_in
from support.outside import ROOT, library

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "examples/iree_device.py"
ROWS, COLUMN = "tensor<4x32xf32>", "tensor<4x1xf32>"
SOFTMAX = f"""
  %shift = tosa.const values(dense<0> : tensor<1xi8>) : () -> tensor<1xi8>
  %top = tosa.reduce_max %scores axis(1) : ({ROWS}) -> {COLUMN}
  %low = tosa.sub %scores, %top : ({ROWS}, {COLUMN}) -> {ROWS}
  %powers = tosa.exp %low : ({ROWS}) -> {ROWS}
  %sum = tosa.reduce_sum %powers axis(1) : ({ROWS}) -> {COLUMN}
  %inverse = tosa.reciprocal %sum : ({COLUMN}) -> {COLUMN}
  %weights = tosa.mul %powers, %inverse, %shift : ({ROWS}, {COLUMN}, tensor<1xi8>) -> {ROWS}"""


@pytest.fixture
def iree(tmp_path):
    """The device's command, which also adds a line to the file `runs`."""
    library("iree.compiler")
    script = f'echo >> {shlex.quote(str(tmp_path / "runs"))}; exec "$@"'
    return (
        shlex.join(["sh", "-c", script, "sh", sys.executable, str(EXAMPLE)]) + " {model} {inputs} {outputs}"
    )


def filler(first, last, count):
    names = [first, *(f"{last}{at}" for at in range(count - 1)), last]
    steps = [
        f"abs %{{}} : ({ROWS})",
        f"reverse %{{}} axis(1) : ({ROWS})",
        f"add %{{}}, %x : ({ROWS}, {ROWS})",
    ]
    return "\n".join(
        f"%{names[at + 1]} = tosa.{steps[at % 3].format(names[at])} -> {ROWS}" for at in range(count)
    )


def fails_again(folder, iree, cli):
    return (
        cli("compare", folder / "model.mlir", "--inputs", folder / "inputs.npz", "--device", iree).status == 1
    )


def test_the_example_is_short():
    assert len(EXAMPLE.read_text().splitlines()) <= 15


def test_two_faults_among_200_operators(iree, cli, tmp_path):
    (tmp_path / "m.mlir").write_text(f"""
    func.func @main(%x: {ROWS}, %angle: {ROWS}, %mask: {ROWS}) -> {ROWS} {{
      {filler("x", "a", 65)}
      %turned = tosa.add %a, %angle : ({ROWS}, {ROWS}) -> {ROWS}
      %wave = tosa.cos %turned : ({ROWS}) -> {ROWS}
      {filler("wave", "b", 65)}
      %masked = tosa.add %b, %mask : ({ROWS}, {ROWS}) -> {ROWS}
      %top = tosa.reduce_max %masked axis(1) : ({ROWS}) -> {COLUMN}
      %raised = tosa.maximum %b, %top : ({ROWS}, {COLUMN}) -> {ROWS}
      {filler("raised", "c", 65)}
      return %c : {ROWS}
    }}""")
    assert len(operators_in(tosa_mx.load(tmp_path / "m.mlir"))) == 200
    x = np.random.default_rng(0).standard_normal((4, 32), np.float32) / 50
    angle, mask = np.zeros((2, 4, 32), np.float32)
    angle[0, 0], mask[2] = 4e9, -np.inf
    np.savez(tmp_path / "inputs.npz", x=x, angle=angle, mask=mask)
    bug = tmp_path / "bug"
    flags = ["--inputs", tmp_path / "inputs.npz", "--device", iree, "--extract", bug]
    status, out, _ = cli("compare", tmp_path / "m.mlir", *flags)
    assert status == 1
    assert [line.split()[0] for line in out.splitlines() if "FAIL:" in line] == ["wave", "top"]
    assert len((tmp_path / "runs").read_text()) == 4
    for folder, operator in ((bug, "cos"), (bug / "reduce_max", "reduce_max")):
        assert operators_in(tosa_mx.load(folder / "model.mlir")) == [operator]
        assert fails_again(folder, iree, cli)


def test_a_softmax_keeps_the_operators_that_iree_fuses(iree, cli, tmp_path):
    """IREE recognises the whole of a softmax, and then divides where the model multiplies by a reciprocal."""
    body = "\n".join([filler("x", "scores", 12), SOFTMAX, filler("weights", "y", 12)])
    model = tosa_mx.parse(f"func.func @main(%x: {ROWS}) -> {ROWS} {{\n{body}\nreturn %y : {ROWS}\n}}")
    report = tosa_mx.compare(model, device=iree, random=True, extract=tmp_path / "bug")
    assert (report.first_failure, "reached its limit" in str(report)) == ("weights", False)
    assert len((tmp_path / "runs").read_text()) <= 25
    needed = ["reduce_max", "sub", "exp", "reduce_sum", "reciprocal", "mul"]
    assert operators_in(tosa_mx.load(tmp_path / "bug/model.mlir")) == needed
    assert fails_again(tmp_path / "bug", iree, cli)


def test_bf16_and_booleans_pass_through_the_example(iree):
    numbers, truths = "tensor<8xbf16>", "tensor<8xi1>"
    model = tosa_mx.parse(f"""
    func.func @main(%x: {numbers}, %y: {numbers}, %keep: {truths}) -> {numbers} {{
      %above = tosa.greater %x, %y : ({numbers}, {numbers}) -> {truths}
      %both = tosa.logical_and %above, %keep : ({truths}, {truths}) -> {truths}
      %chosen = tosa.select %both, %x, %y : ({truths}, {numbers}, {numbers}) -> {numbers}
      return %chosen : {numbers}
    }}""")
    assert tosa_mx.compare(model, device=iree, random=True).passed


@pytest.mark.parametrize("name", ["f8E4M3FN", "f8E5M2"])
def test_fp8_passes_through_the_example(iree, name):
    codes = f"tensor<8x{name}>"
    turn = f"%y = tosa.reverse %x axis(0) : ({codes}) -> {codes}"
    model = tosa_mx.parse(f"func.func @main(%x: {codes}) -> {codes} {{\n{turn}\nreturn %y : {codes}\n}}")
    assert tosa_mx.compare(model, device=iree, random=True).passed


def test_the_manual(tmp_path):
    library("iree.compiler")
    test_manual.test_commands("docs/devices.md", tmp_path)
