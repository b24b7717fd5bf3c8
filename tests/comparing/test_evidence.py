"""Nothing passes without evidence: not missing outputs, nor NaNs that agree, nor errors behind a mask."""

import json

import numpy as np
import pytest

import tosa_mx
from support.one_operator import model_text, mx, typed

F = "tensor<64xf32>"
X = np.random.default_rng(0).normal(size=64).astype(np.float32)


def function(body, arguments=f"%x: {F}", results=F):
    return tosa_mx.parse(f"func.func @main({arguments}) -> ({results}) {{ {body} return %y : {results} }}")


def binary(operator):
    return tosa_mx.parse(model_text(operator, [typed(X, "f32")] * 2, ["64xf32"]))


def reduced_log(operator, result="tensor<1xf32>"):
    reduction = f"%y = tosa.{operator} %l {{axis = 0 : i32}} : ({F}) -> {result}"
    return function(f"%l = tosa.log %x : ({F}) -> {F} {reduction}", results=result)


@pytest.mark.parametrize("given", [["out0"], ["out1"], ["c"]])
@pytest.mark.parametrize("require", ["accurate", "spec"])
def test_results_that_lack_an_output_have_no_verdict(given, require):
    model = tosa_mx.parse(f"""func.func @main(%x: {F}) -> ({F}, {F}) {{
      %c = tosa.const values(dense<1.0> : {F}) : () -> {F}
      %a = tosa.abs %x : ({F}) -> {F}
      %s = tosa.add %x, %c : ({F}, {F}) -> {F}
      return %a, %s : {F}, {F} }}""")
    results = {"out0": abs(X), "out1": X + 1, "c": np.ones_like(X)}
    assert tosa_mx.compare(model, results, [X], require=require)
    assert tosa_mx.compare(model, {name: results[name] for name in given}, [X], require=require).status == 3


@pytest.mark.parametrize("missing", ["out0", "out1", "out2"])
def test_neither_an_input_nor_another_output_stands_for_a_missing_output(missing):
    model = tosa_mx.parse(f"""func.func @main(%x: {F}) -> ({F}, {F}, {F}) {{
      %a = tosa.abs %x : ({F}) -> {F}
      return %x, %a, %a : {F}, {F}, {F} }}""")
    results = {"x": X, "out0": X, "out1": abs(X), "out2": abs(X)}
    assert tosa_mx.compare(model, results)
    del results[missing]
    assert tosa_mx.compare(model, results).status == 3


def test_numbers_beside_computed_nans_are_no_evidence_about_them():
    one, joined = "tensor<1xf32>", "tensor<65xf32>"

    def beside_the_input(body):
        concat = f"%y = tosa.concat %x, %s {{axis = 0 : i32}} : ({F}, {one}) -> {joined}"
        return function(f"{body} {concat}", results=joined)

    total, largest = (
        beside_the_input(
            f"%l = tosa.log %x : ({F}) -> {F} %s = tosa.{each} %l {{axis = 0 : i32}} : ({F}) -> {one}"
        )
        for each in ("reduce_sum", "reduce_max")
    )
    assert tosa_mx.compare(total, largest, [X]).status == 3
    filled = beside_the_input(f"%s = tosa.const values(dense<0x7FC00000> : {one}) : () -> {one}")
    assert tosa_mx.compare(filled, filled, [X])


def test_nans_that_agree_are_no_evidence():
    total, largest = reduced_log("reduce_sum"), reduced_log("reduce_max")
    assert tosa_mx.compare(total, largest, [X]).status == 3
    assert tosa_mx.compare(total, largest, random=True, min_sqnr=40).status == 3
    assert tosa_mx.compare(total, largest, random=True).status == 1
    assert tosa_mx.compare(total, total, random=True).status == 0
    assert tosa_mx.compare(total, {"out0": np.float32([np.nan])}, [X]).status == 3
    assert tosa_mx.compare(total, {"out0": np.float32([1])}, [X], min_sqnr=0).status == 1


def test_infinities_that_agree_are_no_evidence_between_two_models():
    assert tosa_mx.compare(binary("add"), binary("sub"), [X * 0 - np.inf, X]).status == 3


def test_an_integer_that_follows_from_nans_is_no_evidence():
    model = reduced_log("argmax", "tensor<i32>")
    assert [tosa_mx.compare(model, model, [x]).status for x in (-abs(X), abs(X))] == [3, 0]


@pytest.mark.parametrize("count", [1, 32, 60, 63])
@pytest.mark.parametrize("huge", [-1e4, -1e9, -3e38])
def test_a_mask_does_not_hide_the_errors_of_the_rest(huge, count):
    mask = np.where(np.arange(64) < count, huge, 0).astype(np.float32)
    report = tosa_mx.compare(binary("add"), binary("sub"), [mask, X], min_sqnr=60)
    assert (report.status, report.values[0].sqnr_db) == (1, pytest.approx(20 * np.log10(0.5)))
    assert f"leaves out {count} huge element" in str(report)


LARGE_ELEMENTS = {
    "a few of a shallow mask": (np.where(np.arange(64) < 8, -30, 0), X / 1000),
    "most of a shallow mask": (np.where(np.arange(64) > 4, -30, 0), X / 100),
    "a ramp to huge numbers": (np.geomspace(1, 1e9, 64), X),
    "a ramp from tiny numbers": (np.geomspace(1e-4, 10, 64), X / 1e4),
    "a cubic ramp": (np.linspace(0, 100, 64) ** 3, X),
}


@pytest.mark.parametrize("name", LARGE_ELEMENTS)
def test_an_sqnr_that_large_elements_carry_gives_no_verdict(name):
    large, x = inputs = list(map(np.float32, LARGE_ELEMENTS[name]))
    addition = f"%s = tosa.add %m, %x : ({F}, {F}) -> {F}"
    model = function(f"{addition} %y = tosa.identity %s : ({F}) -> {F}", f"%m: {F}, %x: {F}")
    for wrong in (binary("sub"), {"out0": large - x}):
        report = tosa_mx.compare(model, wrong, inputs, min_sqnr=40)
        assert (report.status, "large elements carry its SQNR" in str(report)) == (3, True)
        assert tosa_mx.compare(model, wrong, inputs, min_sqnr=40, allow="out0")
    assert tosa_mx.compare(model, {"out0": (large + x) * np.float32(1.001)}, inputs, min_sqnr=40)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.tanh(0.7979 * (x + 0.044715 * x * x * x))),
    "gate": lambda x: x / (1 + np.exp(-x)) * x[::-1],
    "softmax": softmax,
}


@pytest.mark.parametrize("noise", [0, 1e-4, 0.1])
@pytest.mark.parametrize("scale", [1, 8])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_small_elements_of_ordinary_outputs_do_not_cost_the_verdict(name, scale, noise):
    x, errors = np.random.default_rng(0).normal(size=(2, 64, 64))
    right = np.float32(ACTIVATIONS[name](scale * x))
    noisy = ACTIVATIONS[name](np.float32(scale * x + noise * errors))
    first = tosa_mx.parse(model_text("add", [typed(right, "f32")] * 2, ["64x64xf32"]))
    second = tosa_mx.parse(model_text("sub", [typed(right, "f32")] * 2, ["64x64xf32"]))
    inputs = [(right + noisy) / 2, (right - noisy) / 2]
    decibels = tosa_mx.compare(first, second, inputs).values[-1].sqnr_db
    assert tosa_mx.compare(first, second, inputs, min_sqnr=decibels - 1)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e3, 1e9])
def test_ordinary_data_of_any_size_keeps_its_plain_sqnr(scale):
    x, noise = (np.float32(scale) * each for each in (X, np.roll(X, 1) / 1000))
    (row,) = tosa_mx.compare(binary("add"), binary("sub"), [x, noise]).values[-1:]
    assert row.sqnr_db == pytest.approx(20 * np.log10(500), abs=0.01)


def test_min_sqnr_holds_an_output_whose_every_step_conforms():
    blocks = f"tensor<64x{mx('f4E2M1FN')}>"
    model = function(f"%b = tosa.cast %x : ({F}) -> {blocks} %y = tosa.cast %b : ({blocks}) -> {F}")
    x = np.float32([7, *X[1:]])
    results = tosa_mx.run(model, [x], scale_rule="floor", keep_intermediates=True)
    for outputs in ({"y", "out0"}, {"y"}):
        given = {name: results[name] for name in {"x", "b", *outputs}}
        assert [tosa_mx.compare(model, given, min_sqnr=each).status for each in (None, 5, 40)] == [0, 0, 1]


def test_a_result_that_overflows_its_type_fails():
    x = np.float16([60000])
    model = tosa_mx.parse(model_text("add", [typed(x, "f16")] * 2, ["1xf16"]))
    report = tosa_mx.compare(model, {"out0": np.float32([120000])}, [x, x])
    assert (report.status, report.first_failure) == (1, "out0")


def test_random_draws_cover_the_range_of_integers(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words, flags = "tensor<64xi32>", "tensor<64xi1>"
    through_flags = f"%b = tosa.cast %x : ({words}) -> {flags} %i = tosa.cast %b : ({flags}) -> {words}"
    tosa_mx.save(function(f"%y = tosa.cast %x : ({words}) -> {F}", f"%x: {words}"), "a.mlir")
    tosa_mx.save(function(f"{through_flags} %y = tosa.cast %i : ({words}) -> {F}", f"%x: {words}"), "b.mlir")
    status, out, _ = cli(
        "compare", "a.mlir", "b.mlir", "--random", "--save-inputs", "x.npz", "--format", "json"
    )
    assert status == 1 and json.loads(out)["draw"]
    assert cli("compare", "a.mlir", "b.mlir", "--inputs", "x.npz").status == 1


def test_random_draws_give_a_dynamic_size_of_one():
    rows, column = "tensor<?x2xi32>", "tensor<2x1xi32>"
    zeros = f"%z = tosa.const values(dense<0> : {column}) : () -> {column}"
    before = function(f"{zeros} %y = tosa.add %x, %z : ({rows}, {column}) -> {rows}", f"%x: {rows}", rows)
    report = tosa_mx.compare(before, function("", f"%y: {rows}", rows), random=True)
    assert (report.status, "tensor<2x2xi32> became tensor<1x2xi32>" in str(report)) == (1, True)
    reverse = tosa_mx.compare(function("", f"%y: {rows}", rows), before, random=True)
    assert reverse.status == 1


def test_random_draws_have_unnormalised_blocks_and_extreme_scales():
    blocks, wide = f"tensor<2x32x{mx('f8E4M3FN')}>", "tensor<2x32xbf16>"
    casts = f"%w = tosa.cast %x : ({blocks}) -> {wide} %y = tosa.cast %w : ({wide}) -> {blocks}"
    before, after = function(casts, f"%x: {blocks}", blocks), function("", f"%y: {blocks}", blocks)
    assert tosa_mx.compare(before, after, random=True).status == 1
    assert tosa_mx.compare(before, after, random=True, min_sqnr=100).status == 0  # This keeps ordinary data.


def test_a_second_model_that_stops_on_a_later_draw_fails():
    words = "tensor<4xi32>"
    twice = f"%s = tosa.add %x, %x : ({words}, {words}) -> {words}"
    after = function(f"{twice} %y = tosa.sub %s, %x : ({words}, {words}) -> {words}", f"%x: {words}", words)
    report = tosa_mx.compare(function("", f"%y: {words}", words), after, random=True)
    assert (report.status, "stops on inputs that the first model takes" in str(report)) == (1, True)
