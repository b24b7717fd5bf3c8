"""Two models side by side."""

import json

import numpy as np
import pytest

import tosa_mx
from support.f32_device import transformer
from support.memory import traced_memory
from support.outside import ROOT, arm, library
from tosa_mx.comparing import draw


def chain(*steps, type_="tensor<4xf32>"):
    """Each step is a value's name and a unary operator."""
    names = ["x", *(step.split()[0] for step in steps)]
    lines = [
        f"%{name} = tosa.{step.split()[1]} %{operand} : ({type_}) -> {type_}"
        for operand, name, step in zip(names, names[1:], steps, strict=False)
    ]
    body = "\n".join([*lines, f"return %{names[-1]} : {type_}"])
    return tosa_mx.parse(f"func.func @main(%x: {type_}) -> {type_} {{\n{body}\n}}")


X = [np.float32([0.5, 1, -2, 0.25])]


def test_each_shared_value_has_the_sqnr_of_two_separate_runs():
    model, inputs = transformer()
    quantized = tosa_mx.quantize(model, "f4E2M1FN")
    ours, theirs = (tosa_mx.run(each, inputs, keep_intermediates=True) for each in (model, quantized))
    report = tosa_mx.compare(model, quantized, inputs)
    assert {row.name for row in report.values} == (ours.keys() & theirs.keys()) - {"ids"}
    for row in report.values:
        a, b = ours[row.name], theirs[row.name]
        assert (row.exact, row.conforms) == (np.array_equal(a, b), None)
        if a.dtype.kind == "f" and not row.exact:
            assert row.sqnr_db == pytest.approx(
                20 * np.log10(np.linalg.norm(a) / np.linalg.norm(a - b)), abs=1e-3
            )
    first_layer = next(row.name for row in report.values if row.operator == "tosa.matmul")
    assert (report.status, report.first_failure) == (1, first_layer)


def test_a_layers_own_loss_leaves_out_the_noise_that_it_inherits():
    model, inputs = transformer()
    quantized = tosa_mx.quantize(model, "f4E2M1FN")
    values = tosa_mx.run(model, inputs, keep_intermediates=True)
    values |= tosa_mx.run(quantized, inputs, keep_intermediates=True)
    expected = {}
    for each in model.functions[0].body.operations:
        if each.name == "tosa.matmul" and each.operands[0].type.shape[-1] % 32 == 0:
            a, b, result = (values[value.name].astype(float) for value in (*each.operands[:2], *each.results))
            expected[each.results[0].name] = 20 * np.log10(
                np.linalg.norm(a @ b) / np.linalg.norm(a @ b - result)
            )
    report = tosa_mx.compare(model, quantized, inputs, rank=True)
    assert {row.name: row.own_sqnr_db for row in report.values if row.own_sqnr_db} == pytest.approx(expected)
    assert f"own operands:\n  {min(expected, key=expected.get)} " in str(report)


def test_an_operator_in_a_narrower_type_is_ranked_by_its_own_rounding():
    steps = ("e exp", "t tanh")
    report = tosa_mx.compare(chain(*steps), chain(*steps, type_="tensor<4xf16>"), X, rank=True)
    exact = np.exp(X[0].astype(float))
    noise = exact - np.float16(exact)
    assert report.values[0].own_sqnr_db == pytest.approx(10 * np.log10((exact @ exact) / (noise @ noise)))


def test_only_outputs_decide():
    report = tosa_mx.compare(chain("a identity", "b abs"), chain("a abs", "b abs"), X)
    assert [(row.name, row.exact) for row in report.values] == [("a", False), ("b", True), ("out0", True)]
    assert (report.passed, report.first_failure) == (True, None)


def test_min_sqnr():
    models = chain("a sin"), chain("a tanh")
    decibels = 20 * np.log10(np.linalg.norm(np.sin(X)) / np.linalg.norm(np.sin(X) - np.tanh(X)))
    assert tosa_mx.compare(*models, X, min_sqnr=decibels - 0.01)
    assert not tosa_mx.compare(*models, X, min_sqnr=decibels + 0.01)


def test_the_sign_of_zero_is_a_bit_but_no_noise():
    report = tosa_mx.compare(chain("a identity"), chain("a abs"), [np.float32([-0.0, 1, np.nan, np.inf])])
    assert (report.status, report.values[0].sqnr_db) == (1, np.inf)


@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_nans_of_either_sign_are_alike(nan):
    nans, infinities = ([np.full(4, each, np.float32)] for each in (nan, np.copysign(np.inf, nan)))
    model = chain("a identity")
    assert tosa_mx.compare(model, {"out0": -nans[0]}, nans).values[0].exact
    assert not tosa_mx.compare(model, {"out0": nans[0]}, infinities).values[0].exact


def test_a_stray_nan_fails_any_threshold():
    report = tosa_mx.compare(chain("a abs"), chain("a log"), X, min_sqnr=-1000)
    assert (report.status, report.values[0].sqnr_db) == (1, -np.inf)
    assert json.loads(report.json(), parse_constant=pytest.fail)["values"][0]["sqnr_db"] is None


def test_numbers_that_a_pass_has_moved_are_not_paired():
    report = tosa_mx.compare(chain("0 identity", "1 exp", "2 tanh"), chain("0 exp", "1 tanh"), X)
    assert ([row.name for row in report.values], report.passed) == (["out0"], True)
    assert "numbered differently" in str(report)


def test_a_narrower_model_gets_the_inputs_rounded():
    with pytest.warns(tosa_mx.RoundingWarning):
        report = tosa_mx.compare(
            chain("a exp"), chain("a exp", type_="tensor<4xbf16>"), [X[0] / 3], min_sqnr=40
        )
    assert report
    assert "tensor<4xf32> became tensor<4xbf16>" in str(report)


def test_outputs_of_another_shape_fail_and_of_another_number_are_refused():
    head = "func.func @main(%x: tensor<4xf32>)"
    summed = tosa_mx.parse(f"""{head} -> tensor<1xf32> {{
      %a = tosa.reduce_sum %x {{axis = 0 : i32}} : (tensor<4xf32>) -> tensor<1xf32>
      return %a : tensor<1xf32> }}""")
    report = tosa_mx.compare(chain("a abs"), summed, X, min_sqnr=0)
    assert (report.status, "became tensor<1xf32>" in str(report)) == (1, True)
    with pytest.raises(tosa_mx.Error, match=r"has 1 output, but .* has 0"):
        tosa_mx.compare(summed, tosa_mx.parse(f"{head} {{ return }}"), X)


def test_values_are_freed_as_it_goes():
    x = np.ones(1 << 16, np.float32)
    steps = [f"v{number} tanh" for number in range(100)]
    models = [
        chain(f"first {operator}", *steps, type_=f"tensor<{x.size}xf32>") for operator in ("sin", "cos")
    ]
    results = tosa_mx.run(models[0], [x], keep_intermediates=True)
    for other in (models[1], results):
        with traced_memory() as memory:
            report = tosa_mx.compare(models[0], other, [x])
        assert len(report.values) == 102
        assert memory.peak < 25 * x.nbytes


def test_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, _ = transformer()
    tosa_mx.save(model, "f32.mlir")
    tosa_mx.save(model, "f32.tosa")
    tosa_mx.save(tosa_mx.quantize(model, "f8E4M3FN"), "mx.tosa")
    assert cli("compare", "f32.mlir", "f32.tosa", "--random").status == 0
    status, _, err = cli("compare", "f32.mlir", "mx.tosa")
    assert (status, "--inputs FILE" in err) == (2, True)
    assert "compare --rank` lists" in cli("compare", "f32.mlir", "mx.tosa", "--random").out
    status, out, _ = cli("compare", "f32.mlir", "mx.tosa", "--random", "--rank", "--extract", "case")
    assert (status, "lose most, each" in out) == (1, True)
    assert "tosa.matmul" in (tmp_path / "case/model.mlir").read_text()
    assert cli("compare", "case/model.mlir", "case/expected.npz", "--inputs", "case/inputs.npz").status == 0


@pytest.mark.parametrize(
    ("other", "flags"),
    [
        (("c tanh", "d exp"), []),  # only the outputs are paired
        (("a tanh", "b exp"), ["--min-sqnr", "27"]),  # `a` passes, and `exp` amplifies its noise
    ],
)
def test_an_operator_is_not_blamed_alone_for_a_difference_that_it_may_inherit(
    cli, tmp_path, monkeypatch, other, flags
):
    monkeypatch.chdir(tmp_path)
    tosa_mx.save(chain("a erf", "b exp"), "first.mlir")
    tosa_mx.save(chain(*other), "second.mlir")
    np.savez("x.npz", x=np.float32([1.5, -9, -9, -9]))
    status, out, _ = cli(
        "compare", "first.mlir", "second.mlir", "--inputs", "x.npz", "--extract", "bug", *flags
    )
    assert (status, "any of these 2 operators may be at fault" in out) == (1, True)
    case = (tmp_path / "bug/model.mlir").read_text()
    assert case.index("tosa.erf") < case.index("tosa.exp")


@pytest.mark.slow
def test_the_plot_has_a_point_for_each_float_that_differs(cli, tmp_path):
    library("matplotlib")
    model, inputs = transformer()
    report = tosa_mx.compare(model, tosa_mx.quantize(model, "f4E2M1FN"), inputs)
    line = draw(report, "$title_").axes[0].lines[0]
    assert list(line.get_ydata()) == [row.sqnr_db for row in report.values if row.sqnr_db and not row.exact]
    path = tmp_path / "m.mlir"
    tosa_mx.save(model, path)
    assert cli("compare", path, path, "--random", "--plot", tmp_path / "p.png").status == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_that_tosa_opt_has_printed_afresh_keeps_its_meaning(tmp_path):
    model, inputs = transformer()
    tosa_mx.save(model, tmp_path / "m.mlir")
    done = arm("tosa-opt", tmp_path / "m.mlir")
    assert done.returncode == 0, done.stderr
    report = tosa_mx.compare(model, tosa_mx.parse(done.stdout), inputs)
    assert report
    assert all(row.exact for row in report.values)


def test_a_model_beside_its_lowering_is_told_how_to_check_it():
    model = tosa_mx.load(ROOT / "examples/round_trip.mlir")
    with pytest.raises(tosa_mx.Error, match="to check a lowered model, `run` it"):
        tosa_mx.compare(model, tosa_mx.lower(model), random=True)
