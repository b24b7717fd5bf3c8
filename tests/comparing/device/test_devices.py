"""`compare --device` on devices whose faults are known."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest

import tosa_mx
from support.fake_devices import Miscompiler, X, chain, operators_in
from support.outside import ROOT
from tosa_mx.support import limits

FILLER = ["abs", "identity"]


def sine_for_cosine(name, before, is_exposed):
    return {"cos": "sin"}.get(name)


def case_in(folder):
    return tosa_mx.load(folder / "model.mlir"), dict(np.load(folder / "inputs.npz"))


def test_a_right_device_passes_in_two_runs():
    device = Miscompiler()
    report = tosa_mx.compare(chain(["exp", "cos", "tanh"]), device, [X])
    assert report.passed
    assert [len(model.outputs) for model in device.models] == [1, 3]
    assert [row.name for row in report.values] == ["v0", "v1", "v2", "out0"]
    assert json.loads(report.json())["shipped"] == [
        {"name": "out0", "exact": True, "sqnr_db": None, "changed": False, "exposed_sqnr_db": None}
    ]


def test_each_kind_of_faulty_operator_gets_a_case_that_fails_again(tmp_path):
    device = Miscompiler(lambda name, *_: {"cos": "sin", "tanh": "erf"}.get(name))
    model = chain([*FILLER * 5, "cos", *FILLER * 5, "tanh", "cos", *FILLER])
    report = tosa_mx.compare(model, device=device, inputs=[X], extract=tmp_path)
    assert [row.name for row in report.values if not row.passed] == ["v10", "v21", "v22"]
    assert (report.status, report.suspects, len(device.models)) == (1, ["v10"], 4)
    for folder, operator in ((tmp_path, "cos"), (tmp_path / "tanh", "tanh")):
        case, inputs = case_in(folder)
        assert operators_in(case) == [operator]
        assert tosa_mx.compare(case, device, inputs).status == 1
        assert tosa_mx.compare(case, folder / "actual.npz", inputs).status == 1
        assert tosa_mx.compare(case, folder / "expected.npz", inputs).passed


def test_an_inaccurate_operator_gets_a_case_beside_one_that_fails(tmp_path):
    """TOSA allows almost any cosine of a large angle."""
    device = Miscompiler(lambda name, *_: {"cos": "sin", "tanh": "erf"}.get(name))
    report = tosa_mx.compare(chain(["cos", "tanh"]), device, [X * 1e6], extract=tmp_path)
    assert [row.passed for row in report.values[:2]] == [None, False]
    case, inputs = case_in(tmp_path / "cos")
    assert tosa_mx.compare(case, device, inputs).status == 3


def test_a_case_keeps_the_neighbour_that_the_fault_needs(tmp_path):
    device = Miscompiler(lambda name, before, _: "sin" if (before, name) == ("exp", "cos") else None)
    tosa_mx.compare(chain([*FILLER * 4, "exp", "cos", *FILLER * 4]), device, [X], extract=tmp_path)
    assert operators_in(case_in(tmp_path)[0]) == ["exp", "cos"]


def test_a_fault_that_exposing_hides_does_not_pass(tmp_path):
    fused = Miscompiler(lambda *each: "sin" if each == ("cos", "exp", False) else None)
    model = chain([*FILLER * 20, "exp", "cos", *FILLER * 20])
    report = tosa_mx.compare(model, fused, [X])
    assert report.status == 3
    assert "exposing the intermediate values changed 'out0'" in str(report)
    fused.models.clear()
    report = tosa_mx.compare(model, fused, [X], min_sqnr=60, extract=tmp_path)
    assert (report.status, report.first_failure, len(fused.models) < 25) == (1, "out0", True)
    case, inputs = case_in(tmp_path)
    assert operators_in(case) == ["exp", "cos"]
    assert tosa_mx.compare(case, fused, inputs, min_sqnr=60).status == 1


def test_such_a_fault_among_integers_fails_outright():
    fused = Miscompiler(lambda *each: "identity" if each == ("abs", "bitwise_not", False) else None)
    assert tosa_mx.compare(chain(["bitwise_not", "abs"], "i32"), fused, [np.arange(8)]).status == 1


def test_a_fault_that_only_exposing_causes_is_reported():
    device = Miscompiler(lambda *each: "sin" if each == ("cos", "exp", True) else None)
    report = tosa_mx.compare(chain(["exp", "cos"]), device, [X])
    assert (report.first_failure, report.shipped[0].exact, report.shipped[0].changed) == ("v1", True, True)


@pytest.mark.parametrize(("limit", "value"), [("MAX_EXPOSED_OPERATORS", 2), ("MAX_EXPOSED_BYTES", 64)])
def test_groups_are_bounded_and_judged_on_the_operands_that_they_had(limit, value, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    right = Miscompiler()

    def unsteady(model, arrays):
        """Each run rounds the result of `exp` another way, as TOSA allows."""
        outputs = right(model, arrays)
        if operators_in(model) == ["abs", "exp"]:
            outputs[1] = np.nextafter(outputs[1], np.float32(0))
        return outputs

    report = tosa_mx.compare(chain(["abs", "exp", "identity", "abs", "abs"], size="?"), unsteady, [X])
    assert [len(model.outputs) for model in right.models] == [1, 2, 2, 1]
    assert report.passed
    assert [row.name for row in report.values if not row.exact] == ["v1"]


def test_a_fault_that_does_not_come_again_is_not_extracted(tmp_path):
    device = Miscompiler(lambda name, *_: "sin" if name == "cos" and len(device.models) == 2 else None)
    report = tosa_mx.compare(chain(["exp", "cos"]), device, [X], extract=tmp_path / "bug")
    assert (report.status, (tmp_path / "bug").exists()) == (1, False)
    assert "'v1' was not extracted" in str(report)


def test_a_device_may_overwrite_its_inputs_and_reuse_its_outputs():
    buffer = np.empty((2, 8), np.float32)

    def device(model, arrays):
        outputs = Miscompiler(sine_for_cosine)(model, arrays)
        buffer[: len(outputs)], arrays[0][:] = outputs, 0
        return list(buffer[: len(outputs)])

    report = tosa_mx.compare(chain(["exp", "cos"]), device, [X])
    assert (report.suspects, report.shipped[0].changed, X[0] > 0) == (["v1"], False, True)


def test_a_case_keeps_its_results_though_later_runs_reuse_their_memory(tmp_path):
    buffer = np.empty((8, 8), np.float32)
    faulty = Miscompiler(lambda name, *_: {"cos": "sin", "tanh": "erf"}.get(name))

    def device(model, arrays):
        outputs = faulty(model, arrays)
        buffer[: len(outputs)] = outputs
        return list(buffer[: len(outputs)])

    tosa_mx.compare(chain(["exp", "cos", "tanh"]), device, [X], extract=tmp_path)
    case, inputs = case_in(tmp_path)
    assert np.array_equal(np.load(tmp_path / "actual.npz")["out0"], faulty(case, [inputs["arg0"]])[0])


def test_a_wrong_copy_of_an_output_is_not_blamed_on_its_operator():
    model = tosa_mx.parse("""!t = tensor<8xf32>
    func.func @main(%x: !t) -> (!t, !t) {
      %e = tosa.exp %x : (!t) -> !t
      return %e, %e : !t, !t }""")

    def device(model, arrays):
        first, *others = Miscompiler()(model, arrays)
        return [first, *(each * 0 for each in others)]

    report = tosa_mx.compare(model, device, [X])
    assert (report.first_failure, [each.changed for each in report.shipped]) == ("out1", [False, True])
    assert "equals `run` only when values are exposed" in str(report)


def test_fractions_for_an_integer_are_the_fault_of_the_device():
    with pytest.raises(tosa_mx.Error, match="gave fractions for 'out0'") as raised:
        tosa_mx.compare(chain(["abs"], "i32"), lambda model, arrays: [arrays[0] + 0.25], [np.arange(8)])
    assert raised.value.status == 3


def test_the_user_of_a_device_is_not_asked_for_missing_operands():
    def in_f64(model, arrays):
        return [np.float64(each) * (1 + 1e-8) for each in Miscompiler(sine_for_cosine)(model, arrays)]

    with pytest.warns(UserWarning, match="rounded"):
        report = tosa_mx.compare(chain(["exp", "cos"]), in_f64, [X])
    assert (report.status, report.notes) == (3, ["TOSA bounds single operators only; set --min-sqnr"])


STRUCTURED = """
!t = tensor<8xf32>
tosa.variable @total = dense<1.0> : !t
func.func private @helper(%arg0: !t) -> !t {
  %c = tosa.cos %arg0 : (!t) -> !t
  return %c : !t
}
func.func @forward(%arg1: !t {tosa.tensor_name = "x"}, %unused: !t, %arg0: tensor<i1>)
    -> (!t {tosa.tensor_name = "y"}, !t, !t, !t) {
  %k = tosa.const values(dense<2.0> : !t) : () -> !t
  %a = call @helper(%arg1) : (!t) -> !t
  %b = tosa.cond_if %arg0 (%arg2 = %a) : tensor<i1> (!t) -> !t {
    ^bb0(%arg2: !t):
    %d = tosa.abs %arg2 : (!t) -> !t
    tosa.yield %d : !t
  } else {
    ^bb0(%arg2: !t):
    tosa.yield %arg2 : !t
  }
  %d = tosa.add %b, %k : (!t, !t) -> !t
  STATE
  return %y, %y, %k, %arg1 : !t, !t, !t, !t
}"""
STATES = [
    "%y = tosa.sub %d, %arg1 : (!t, !t) -> !t",
    "tosa.variable_write @total, %d : !t\n%y = tosa.variable_read @total : !t",
]


@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("group", [1, 500])
def test_calls_branches_variables_and_names(state, group, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPOSED_OPERATORS", group)
    model, inputs = tosa_mx.parse(STRUCTURED.replace("STATE", state)), [X, X, np.True_]
    device = Miscompiler()
    assert tosa_mx.compare(model, device, inputs).passed
    shipped = device.models[0]
    assert [each.name for each in (shipped.functions[0], *shipped.inputs)] == ["main", "arg0", "arg1", "arg2"]
    assert [each.name for each in shipped.outputs] == ["out0", "out1", "out2", "out3"]
    assert tosa_mx.compare(model, Miscompiler(sine_for_cosine), inputs).first_failure == "helper.c"

    def wrong_constant(model, arrays):
        outputs = device(model, arrays)
        return [each + 1 if (each == 2).all() else each for each in outputs]

    assert tosa_mx.compare(model, wrong_constant, inputs).status == 1


@pytest.mark.parametrize(
    ("device", "message"),
    [
        (lambda model, arrays: 1 / 0, "raised ZeroDivisionError"),
        (lambda model, arrays: sys.exit(0), "raised SystemExit"),
        (lambda model, arrays: None, "must return a list of arrays"),
        (lambda model, arrays: [], "returned 0 arrays"),
        (lambda model, arrays: [X[:3]], "results cannot be used"),
        (lambda model, arrays: ["text"], "results cannot be used"),
    ],
)
def test_a_function_that_gives_no_results_gets_no_verdict(device, message):
    with pytest.raises(tosa_mx.Error, match=message) as raised:
        tosa_mx.compare(chain(["exp"]), device, [X])
    assert raised.value.status == 3


def test_a_device_that_cannot_expose_values_gets_no_verdict():
    report = tosa_mx.compare(chain(["exp", "cos"]), lambda *given: Miscompiler()(*given)[:1], [X])
    assert (report.status, "not every operator was judged" in str(report)) == (3, True)


def test_a_model_without_outputs_is_refused():
    with pytest.raises(tosa_mx.Error, match="has no outputs"):
        tosa_mx.compare(tosa_mx.parse("func.func @main() { return }"), Miscompiler())


@pytest.fixture
def compare(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tosa_mx.save(chain(["exp", "cos"]), "m.mlir")
    return lambda command, *flags: cli("compare", "m.mlir", "--random", "--device", command, *flags)


@pytest.mark.parametrize("model", ["{model}", "{tosa}"])
def test_a_command_gets_files_that_run_can_use(model, cli):
    command = f"{shlex.quote(sys.executable)} -m tosa_mx run {model} {{inputs}} -o={{outputs}}"
    status, out, _ = cli("compare", ROOT / "examples/round_trip.mlir", "--random", "--device", command)
    assert status == 0, out


def test_the_command_in_a_case_finds_both_the_device_and_the_case(compare, cli, tmp_path):
    np.savez("zeros.npz", out0=X * 0, out1=X * 0)
    assert compare("cp zeros.npz {outputs}", "--extract", "bug").status == 1
    command = next(line for line in (tmp_path / "bug/README.txt").read_text().splitlines() if "zeros" in line)
    assert cli(*shlex.split(command)[1:]).status == 1


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (
            "sh -c 'echo no licence >&2; exit 7' {outputs}",
            3,
            "no licence\ntosa-mx: error: the device exited with status 7",
        ),
        ("sh -c 'kill -9 $$' {outputs}", 3, "killed by signal 9"),
        ("true {outputs}", 3, "wrote no npz file"),
        ("true", 2, "a command that writes to {outputs}"),
        ("mkfifo {outputs}", 3, "wrote no npz file"),
        ("cp {model} {outputs}", 3, "results cannot be used"),
        ("cp {inputs} {outputs}", 3, "did not give 'out0'; it gave 'arg0'. Name its arrays out0"),
        ("./absent {outputs}", 2, "cannot start the device"),
        ("'open", 2, "cannot split"),
        ("", 2, "needs a command"),
    ],
)
def test_a_command_that_gives_no_results(command, status, message, compare):
    found, out, err = compare(command)
    assert (found, out) == (status, "")
    assert message in err


def test_a_command_that_hangs_is_stopped_with_its_children(compare, tmp_path):
    status, _, err = compare("sh -c 'sleep 60 & echo $! > pid; yes' {outputs}", "--device-timeout", "0.3")
    assert (status, "stopped after 0.3 s" in err, len(err) < 2000) == (3, True, True)
    child = (tmp_path / "pid").read_text().strip()
    state = subprocess.run(["cat", f"/proc/{child}/stat"], capture_output=True, text=True).stdout
    assert not state or ") Z " in state


@pytest.mark.parametrize("flags", [["m.mlir"], ["--rank"], ["--device-timeout", "0"]])
def test_flags_that_do_not_go_with_a_device(flags, compare):
    assert compare("true", *flags).status == 2
