"""Only what was seen is blamed, and `--allow` exempts what the user knows about."""

import json
import pickle
import subprocess

import numpy as np
import pytest

import tosa_mx
from support.f32_device import run_on_device, transformer
from support.outside import program

WORDS, F = "tensor<6xi32>", "tensor<6xf32>"
SHIFT = tosa_mx.parse(f"""func.func @main(%x: {WORDS}) -> tensor<3x2xi32> {{
  %n = tosa.bitwise_not %x : ({WORDS}) -> {WORDS}
  %two = tosa.const values(dense<2> : tensor<1xi32>) : () -> tensor<1xi32>
  %s = tosa.arithmetic_right_shift %n, %two round(true) : ({WORDS}, tensor<1xi32>) -> {WORDS} loc("shift")
  %shape = tosa.const_shape values(dense<[3, 2]> : tensor<2xindex>) : () -> !tosa.shape<2>
  %y = tosa.reshape %s, %shape : ({WORDS}, !tosa.shape<2>) -> tensor<3x2xi32>
  return %y : tensor<3x2xi32> }}""")
N = np.arange(6, dtype=np.int32)
UNROUNDED = {"x": ~N, "n": N, "out0": (N >> 2).reshape(3, 2)}
X = [np.float32([0.5, 1.5, -2.25, 0.25, 3.5, -0.75])]


def numbered(*steps):
    """Each step is a unary operator, and perhaps its location."""
    lines, operand = [], "x"
    for number, step in enumerate(steps):
        operator, _, location = step.partition(" ")
        lines.append(
            f"%{number} = tosa.{operator} %{operand} : ({F}) -> {F} {location and f'loc({location})'}"
        )
        operand = number
    return "\n".join([f"func.func @main(%x: {F}) -> {F} {{", *lines, f"return %{operand} : {F} }}"])


def test_the_operators_since_the_last_given_value_are_named_and_extracted(cli, tmp_path, monkeypatch):
    report = tosa_mx.compare(SHIFT, UNROUNDED, extract=tmp_path)
    assert (report.status, report.suspects) == (1, ["s", "y"])
    assert "any of these 2 operators may be at fault" in str(report)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
    monkeypatch.chdir(tmp_path)
    case = (tmp_path / "model.mlir").read_text()
    assert "arithmetic_right_shift" in case and "reshape" in case and "bitwise_not" not in case
    assert cli("compare", "model.mlir", "actual.npz", "--inputs", "inputs.npz").status == 1
    assert cli("compare", "model.mlir", "expected.npz", "--inputs", "inputs.npz").status == 0


def test_an_operator_whose_operands_were_given_is_blamed_alone():
    assert tosa_mx.compare(SHIFT, UNROUNDED | {"s": N >> 2}).suspects == ["s"]


def test_a_whole_model_is_extracted_if_only_its_outputs_were_given(cli, tmp_path, monkeypatch):
    model, inputs = transformer()
    outputs = tosa_mx.run(model, inputs)
    outputs["out0"] *= 1.01
    assert tosa_mx.compare(model, outputs, inputs, min_sqnr=60, extract=tmp_path).status == 1
    monkeypatch.chdir(tmp_path)
    command = (tmp_path / "README.txt").read_text().splitlines()[-1].split()[1:]
    assert cli(*command).status == 1
    assert cli(*(word.replace("actual", "expected") for word in command)).status == 0


def test_values_are_paired_by_location_after_a_pass_renumbers_them():
    before = numbered("identity", 'abs "a"', 'floor "round"', 'tanh "t"')
    report = tosa_mx.compare(
        *map(tosa_mx.parse, [before, numbered('abs "a"', 'ceil "round"', 'tanh "t"')]), X
    )
    assert (report.first_failure, report.suspects) == ("2", ["2"])
    assert "from round" in str(report)


def test_numbers_are_not_trusted_if_their_locations_disagree():
    before, after = (
        numbered('abs "a"', 'floor "b"', "identity"),
        numbered('identity "i"', 'abs "a"', 'ceil "b"'),
    )
    assert tosa_mx.compare(tosa_mx.parse(before), tosa_mx.parse(after), X).suspects == ["1"]


def test_mlir_locates_values_by_their_line_in_the_first_model(tmp_path):
    (tmp_path / "m.mlir").write_text(numbered("abs", "abs", "floor", "tanh"))
    command = [program("mlir-opt-22"), tmp_path / "m.mlir", "--canonicalize", "--mlir-print-debuginfo"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("tosa.abs") == 1
    after = tosa_mx.parse(done.stdout.replace("tosa.floor", "tosa.ceil"))
    assert tosa_mx.compare(tosa_mx.load(tmp_path / "m.mlir"), after, X).suspects == ["1", "2"]


def test_every_failing_value_is_reported_with_its_largest_error():
    model = tosa_mx.parse(numbered("abs", "floor"))
    first = abs(X[0]) + np.float32([0, 0.25, 0, 2, 0, 0])
    report = tosa_mx.compare(model, {"0": first, "1": np.floor(first) + np.float32([0, 0, 0, 0, 0, 8])}, X)
    assert [value["largest_error"] for value in json.loads(report.json())["values"]] == [2, 8]
    assert "largest error 2 at [3]" in str(report) and "largest error 8 at [5]" in str(report)


@pytest.mark.parametrize("glob", ["s", "%s", "shi*", "tosa.arithmetic_right_shift", "*_shift"])
def test_a_value_is_allowed_by_its_name_its_location_or_its_operator(glob):
    report = tosa_mx.compare(SHIFT, UNROUNDED | {"s": N >> 2}, allow=glob)
    assert report.passed and [row.name for row in report.values if row.allowed] == ["s"]


def test_an_allowed_value_that_is_not_given_leaves_its_users_without_a_verdict():
    assert tosa_mx.compare(SHIFT, UNROUNDED, allow="s").status == 3


def test_allowing_one_value_excuses_no_other():
    model, inputs = transformer()
    first, second = (
        next(each.results[0].name for each in model.functions[0].body.operations if each.name == operator)
        for operator in ("tosa.rsqrt", "tosa.tanh")
    )
    faults = dict.fromkeys((first, second), lambda kernel, x: kernel(x) * np.float32(1.001))
    results = run_on_device(model, inputs, faults)
    report = tosa_mx.compare(model, results, allow=["rsqrt", "misspelt"])
    assert (report.first_failure, "'misspelt' matches no" in str(report)) == (second, True)
    statuses = [tosa_mx.compare(model, results, allow=[first, second], min_sqnr=x).status for x in (40, 80)]
    assert statuses == [0, 1]
