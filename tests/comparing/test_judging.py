"""Results against a model: what is judged, what is not, and how a failure is shown."""

import json

import numpy as np
import pytest

import tosa_mx

F = "tensor<4xf32>"
CHAIN = f"""func.func @main(%x: {F}) -> {F} {{
  %e = tosa.exp %x : ({F}) -> {F}
  %s = tosa.add %e, %x : ({F}, {F}) -> {F} loc("net.py":7:1)
  %t = tosa.tanh %s : ({F}) -> {F}
  return %t : {F}
}}"""
X = np.float32([0.5, 1, -2, 0.25])
E = np.exp(X)
S = E + X
CLEAN = {"x": X, "e": E, "s": S, "t": np.tanh(S), "out0": np.tanh(S)}


def up(array, steps=1):
    return (array.view(np.int32) + steps).view(np.float32)


def verdicts(report):
    return {row.name: row.conforms for row in report.values}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(CHAIN)
    np.savez("x.npz", x=X)
    wrong = S + np.float32([0, 0, 0.5, 0])
    np.savez("bad.npz", **CLEAN | {"s": wrong, "t": np.tanh(wrong), "out0": np.tanh(wrong)})
    np.savez("good.npz", **CLEAN)


def test_a_failure_is_shown_with_its_operands_and_its_range(files, cli):
    status, out, err = cli("compare", "m.mlir", "bad.npz")
    assert (status, err) == (1, "")
    total = float(E[2]) - 2
    for part in (
        "first failure: 's', from tosa.add",
        "m.mlir:3: %s = tosa.add %e, %x",
        "from net.py:7:1",
        "at [2], the first of 1 of 4 elements",
        "%x[2]     -2 (0xc0000000)",
        f"allowed   {total - 2**-24:.12g} to {total + 2**-24:.12g}",
        f"actual    {S[2] + 0.5:.9g}",
    ):
        assert part in out


def test_json(files, cli):
    status, out, _ = cli("compare", "m.mlir", "bad.npz", "--inputs", "x.npz", "--format", "json")
    report = json.loads(out, parse_constant=pytest.fail)
    assert (status, report["passed"], report["first_failure"]) == (1, False, "s")
    assert [(row["name"], row["operator"], row["conforms"]) for row in report["values"]] == [
        ("e", "tosa.exp", True),
        ("s", "tosa.add", False),
        ("t", "tosa.tanh", True),
        ("out0", "func.return", True),
    ]
    assert report["values"][1]["sqnr_db"] == pytest.approx(10 * np.log10(np.sum(S**2) / 0.25), abs=1e-3)


def test_an_extracted_case_fails_alike_and_its_expected_values_pass(files, cli, tmp_path):
    assert cli("compare", "m.mlir", "bad.npz", "--extract", "bug").status == 1
    command = (tmp_path / "bug/README.txt").read_text().splitlines()[-1].split()
    assert command == ["tosa-mx", "compare", "model.mlir", "actual.npz", "--inputs", "inputs.npz"]
    assert (tmp_path / "bug/model.mlir").read_text().count("tosa.") == 1
    assert cli("compare", "bug/model.mlir", "bug/actual.npz", "--inputs", "bug/inputs.npz").status == 1
    assert cli("run", "bug/model.mlir", "bug/inputs.npz", "-o", "again.npz").status == 0
    assert np.load("again.npz")["out0"].tolist() == np.load("bug/expected.npz")["out0"].tolist() == S.tolist()
    status, _, err = cli("compare", "m.mlir", "bad.npz", "--extract", "bug")
    assert (status, "not an empty folder" in err) == (2, True)


def test_nothing_is_extracted_from_a_pass(files, cli, tmp_path):
    status, out, _ = cli("compare", "m.mlir", "good.npz", "--extract", "bug")
    assert (status, "no value failed" in out, (tmp_path / "bug").exists()) == (0, True, False)


def test_a_missing_value_costs_only_its_users_their_verdict():
    total = up(S, 3)
    report = tosa_mx.compare(tosa_mx.parse(CHAIN), {"x": X, "s": total, "out0": np.tanh(total)})
    assert (verdicts(report), report.status) == ({"s": None, "out0": True}, 3)
    assert "the results lack 'e'" in str(report)


def test_our_own_bits_conform_without_intermediates():
    model = tosa_mx.parse(CHAIN)
    assert verdicts(tosa_mx.compare(model, tosa_mx.run(model, [X]), [X])) == {"out0": True}


def test_min_sqnr_does_not_excuse_a_broken_bound(files, cli):
    assert cli("compare", "m.mlir", "bad.npz", "--min-sqnr", "1").status == 1


def test_an_output_that_is_not_its_value_is_judged_too():
    report = tosa_mx.compare(tosa_mx.parse(CHAIN), CLEAN | {"out0": CLEAN["t"] * np.float32(1.01)})
    assert (report.first_failure, report.values[-1].operator) == ("out0", "tosa.tanh")


def test_results_of_other_inputs_blame_the_input_alone():
    report = tosa_mx.compare(tosa_mx.parse(CHAIN), CLEAN, [X + 1])
    assert [name for name, conforms in verdicts(report).items() if not conforms] == ["x"]


def test_a_device_that_computes_in_a_wider_type_is_not_failed_for_it():
    x = np.linspace(-1, 1, 4096).astype(np.float16)
    model = tosa_mx.parse(CHAIN.replace("4xf32", "4096xf16"))
    powers = np.exp(x.astype(np.float32))
    with pytest.warns(tosa_mx.RoundingWarning, match="'e', 's'"):
        report = tosa_mx.compare(model, {"x": x, "e": powers, "s": powers + x})
    assert verdicts(report) == {"e": True, "s": None}


def test_a_zero_of_either_sign_from_a_missing_maximum_fails_nothing():
    model = tosa_mx.parse(f"""func.func @main(%a: {F}, %b: {F}) -> {F} {{
      %m = tosa.maximum %a, %b : ({F}, {F}) -> {F}
      %r = tosa.reciprocal %m : ({F}) -> {F}
      return %r : {F} }}""")
    zeros = np.zeros(4, np.float32)
    statuses = [
        tosa_mx.compare(model, {"out0": zeros + infinity}, [zeros, -zeros]).status
        for infinity in (np.inf, -np.inf)
    ]
    assert sorted(statuses) == [0, 3]


def test_a_fault_that_breaks_a_later_require_is_still_reported():
    model = tosa_mx.parse(f"""func.func @main(%x: {F}) -> {F} {{
      %a = tosa.abs %x : ({F}) -> {F}
      %p = tosa.pow %a, %x : ({F}, {F}) -> {F}
      return %p : {F} }}""")
    report = tosa_mx.compare(model, {"x": X, "a": X})
    assert report.first_failure == "a"
    assert "nothing was judged after tosa.pow: REQUIRE failed" in str(report)
    with pytest.raises(tosa_mx.Error, match="REQUIRE"):
        tosa_mx.compare(model, {"x": X * 0, "a": abs(X * 0)})


def test_a_require_that_fails_on_a_missing_value_gives_no_verdict():
    model = tosa_mx.parse(f"""func.func @main(%x: {F}, %c: {F}) -> {F} {{
      %e = tosa.exp %x : ({F}) -> {F}
      %d = tosa.sub %e, %c : ({F}, {F}) -> {F}
      %p = tosa.pow %d, %c : ({F}, {F}) -> {F}
      return %p : {F} }}""")
    e = up(np.float32(np.exp(np.float64(X))))  # conforms; under the nearest f32, the base would be negative
    results = {"x": X, "c": e, "out0": np.zeros(4, np.float32)}
    report = tosa_mx.compare(model, results)
    assert (report.status, report.first_failure) == (3, None)
    assert "other operands there; give 'e'" in str(report)
    assert tosa_mx.compare(model, results | {"e": e, "d": e - e}).passed


S1, B = "tensor<f32>", "tensor<i1>"
LOOP = f"""
func.func private @grow(%v: {S1}) -> {S1} {{
  %w = tosa.exp %v : ({S1}) -> {S1}
  return %w : {S1}
}}
func.func @main(%x: {S1}, %end: {S1}) -> {S1} {{
  %r:2 = "tosa.while_loop"(%x, %end) ({{
  ^bb0(%a: {S1}, %b: {S1}):
    %go = tosa.greater %b, %a : ({S1}, {S1}) -> {B}
    tosa.yield %go : {B}
  }}, {{
  ^bb0(%a: {S1}, %b: {S1}):
    %next = func.call @grow(%a) : ({S1}) -> {S1}
    tosa.yield %next, %b : {S1}, {S1}
  }}) : ({S1}, {S1}) -> ({S1}, {S1})
  return %r#0 : {S1}
}}"""


def test_each_iteration_is_judged_under_the_name_that_run_gives_it():
    model = tosa_mx.parse(LOOP)
    values = tosa_mx.run(model, [np.float32(0), np.float32(10)], keep_intermediates=True)
    report = tosa_mx.compare(model, values)
    assert report
    assert verdicts(report).keys() == values.keys() - {"x", "end"}
    last = values["out0"]
    wrong = {name: last + 1 if np.array_equal(value, last) else value for name, value in values.items()}
    assert [row.name for row in tosa_mx.compare(model, wrong).values if not row.conforms] == ["grow.w~3"]


def test_a_loop_whose_length_rests_on_a_missing_value_has_no_verdict():
    report = tosa_mx.compare(tosa_mx.parse(LOOP), {"r#1": np.float32(9)}, [np.float32(0), np.float32(10)])
    assert verdicts(report) == {"r#1": None}


@pytest.mark.parametrize(("steps", "conforms"), [(2, True), (9, False)])
def test_a_value_that_is_only_passed_on_is_held_to_the_operator_that_made_it(steps, conforms):
    call = (
        f"func.func @main(%x: {S1}) -> {S1} {{ %y = func.call @grow(%x) : ({S1}) -> {S1} return %y : {S1} }}"
    )
    model = tosa_mx.parse(LOOP.partition("func.func @main")[0] + call)
    (row,) = tosa_mx.compare(model, {"out0": up(np.exp(np.float32(1)), steps)}, [np.float32(1)]).values
    assert (row.operator, row.conforms) == ("tosa.exp", conforms)


def test_a_folder_of_npy_files(files, cli, tmp_path):
    (tmp_path / "dump/intermediates").mkdir(parents=True)
    for name, array in np.load("bad.npz").items():
        np.save(tmp_path / "dump" / ("" if name == "out0" else "intermediates") / name, array)
    assert cli("compare", "m.mlir", "dump") == cli("compare", "m.mlir", "bad.npz")


def test_a_lone_npy_is_the_output(files, cli):
    np.save("y.npy", up(CLEAN["t"], 2))
    assert cli("compare", "m.mlir", "y.npy", "--inputs", "x.npz").status == 3
    assert cli("compare", "m.mlir", "y.npy", "--inputs", "x.npz", "--min-sqnr", "100").status == 0


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X}, "holds no result of @main: expected names such as 'out0'; found 'x'"),
        ({"out0": X}, "lacks the input 'x'"),
        (CLEAN | {"s": S[:3]}, "'s' has the wrong shape"),
        (CLEAN | {"s": np.array([None] * 4)}, "pickled"),
    ],
)
def test_unusable_results(files, cli, arrays, message):
    np.savez("r.npz", **arrays)
    status, out, err = cli("compare", "m.mlir", "r.npz")
    assert (status, out) == (2, "")
    assert message in err


def test_an_output_that_is_missing_or_misnamed_is_no_pass():
    model, known = tosa_mx.parse(CHAIN), {"x": X, "e": E, "s": S}
    assert tosa_mx.compare(model, known).status == 3
    assert tosa_mx.compare(model, known | {"output": X}).status == 3
    assert tosa_mx.compare(model, known | {"t": CLEAN["t"], "labels": X}).status == 0


def test_an_output_shares_its_values_lack_of_a_verdict():
    far = CLEAN["t"] * np.float32(1.1)
    output = tosa_mx.compare(tosa_mx.parse(CHAIN), {"x": X, "t": far, "out0": far}).values[-1]
    assert (output.name, output.exact, output.conforms) == ("out0", False, None)
    assert output.sqnr_db == pytest.approx(20, abs=1e-3)


def test_a_sum_on_which_tosa_sets_no_limit_must_still_be_accurate():
    model = tosa_mx.parse(f"""func.func @main(%x: {F}) -> tensor<1xf32> {{
      %s = tosa.reduce_sum %x {{axis = 0 : i32}} : ({F}) -> tensor<1xf32>
      return %s : tensor<1xf32> }}""")
    terms = [np.float32([3e38, -2e38, 1, 0])]
    assert tosa_mx.compare(model, {"out0": np.float32([7])}, terms).status == 3
    assert tosa_mx.compare(model, {"out0": up(terms[0].sum(keepdims=True))}, terms).status == 0


TO_INTEGER = f"""func.func @main(%x: {F}) -> tensor<4xi32> {{
  %i = tosa.cast %x : ({F}) -> tensor<4xi32>
  %a = tosa.bitwise_not %i : (tensor<4xi32>) -> tensor<4xi32>
  return %a : tensor<4xi32> }}"""


def test_a_fraction_is_not_rounded_into_the_right_integer():
    with pytest.raises(tosa_mx.Error, match="'out0' is tensor<4xi32>, but holds fractions"):
        tosa_mx.compare(tosa_mx.parse(TO_INTEGER), {"out0": np.abs(X)}, [X])


@pytest.mark.filterwarnings("ignore:.*meets a NaN")
def test_a_missing_cast_of_a_nan_fails_nothing():
    inputs = [np.float32([np.nan, 1, 2, 3])]
    report = tosa_mx.compare(tosa_mx.parse(TO_INTEGER), {"out0": ~np.int32([9, 1, 2, 3])}, inputs)
    assert (report.status, "1 of 4 differ" in str(report), "--min-sqnr" in str(report)) == (3, True, False)


def test_a_wrong_shape_is_not_extracted(files, cli, tmp_path):
    shape = "%n = tosa.const_shape values(dense<4> : tensor<1xindex>) : () -> !tosa.shape<1>"
    (tmp_path / "m.mlir").write_text(CHAIN.replace("return", f"{shape} return"))
    np.savez("r.npz", **CLEAN, n=[5])
    status, out, _ = cli("compare", "m.mlir", "r.npz", "--extract", "bug")
    assert (status, "'n' is a shape" in out) == (1, True)


def test_a_case_can_be_extracted_into_the_current_folder(files, cli, tmp_path, monkeypatch):
    (tmp_path / "bug").mkdir()
    monkeypatch.chdir("bug")
    cli("compare", "../m.mlir", "../bad.npz", "--extract", ".")
    assert cli("compare", "model.mlir", "actual.npz", "--inputs", "inputs.npz").status == 1


def test_a_misspelt_name_is_pointed_out():
    assert "no value named '%e'; leave out the %" in str(
        tosa_mx.compare(tosa_mx.parse(CHAIN), CLEAN | {"%e": E})
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["missing.npz"],
        ["good.npz", "--min-sqnr", "nan"],
        ["good.npz", "--plot", "p.txt"],
        ["good.npz", "--rank"],
        ["good.npz", "--seed", "1"],
        ["m.mlir", "--random", "--rank", "--format", "json"],
    ],
)
def test_wrong_calls(files, cli, arguments):
    assert cli("compare", "m.mlir", *arguments)[:2] == (2, "")


@pytest.mark.parametrize(
    ("other", "options"), [(3, {}), (CLEAN, {"min_sqnr": "9"}), (CLEAN, {"scale_rule": "x"})]
)
def test_wrong_arguments(other, options):
    with pytest.raises(tosa_mx.Error):
        tosa_mx.compare(tosa_mx.parse(CHAIN), other, **options)
