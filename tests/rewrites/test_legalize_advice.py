"""What users are told: which errors `--legalize` fixes, and what it changed."""

import pytest

import tosa_mx
from support.legalizing import ADVICE, const, errors, function, is_advised, module, shape

IN_F64 = function(
    "%x: <2xf32>", "%d = tosa.cast %x : (<2xf32>) -> <2xf64>", "%y = tosa.cast %d : (<2xf64>) -> <2xf32>"
)
FOREIGN = function("", "%y = arith.constant dense<1.0> : <2xf32>")
PRINTING = module(
    "func.func private @printMemrefF32(<*xf32>)\nfunc.func @main(%x: <2xf32>) {",
    "%u = tensor.cast %x : <2xf32> to <*xf32>\ncall @printMemrefF32(%u) : (<*xf32>) -> ()\nreturn\n}",
)


@pytest.mark.parametrize(
    "lines",
    [
        ["%y = tosa.exp %i : (<2xi32>) -> <2xi32>"],
        ["%y = tosa.add %i, %x : (<2xi32>, <2xf32>) -> <2xf32>"],
        ["%y = tosa.cast %x : (<2xf32>) -> <2xi128>"],
        ["%y = tosa.cast %x : (<2xf32>) -> <2xf8E4M3FNUZ>"],
        ["%y = tosa.exp %i : (<2xi32>) -> <2xf64>"],
        ["%y = tensor.cast %x : <2xf32> to <2xi32>"],
        ['%y = "linalg.exp"(%x) : (<2xf32>) -> <2xf32>'],
        [shape("s", [-1, -1]), "%y = tosa.reshape %x, %s : (<2xf32>, !tosa.shape<2>) -> <2x1xf32>"],
    ],
)
def test_an_error_that_stays_is_not_advised(lines):
    model = tosa_mx.parse(function("%x: <2xf32>, %i: <2xi32>", *lines))
    assert errors(tosa_mx.legalize(model))
    assert errors(model) and not any(map(is_advised, errors(model)))


def test_other_dialects_hide_no_error_and_only_they_are_advised():
    text = function(
        "",
        "%k = arith.constant dense<1.0> : <2xf32>",
        "%e = tensor.empty() : <2xf32>",
        "%c = tensor.cast %e : <2xf32> to <?xf32>",
        "%y = tosa.abs %k : (<2xf32>) -> <3xf32>",
    )
    found = [(each.code, is_advised(each)) for each in errors(tosa_mx.parse(text))]
    assert found == [("other-dialect", True)] * 3 + [("result-shape", False)]


def test_the_target_is_still_judged():
    text = function("", const("k", 1.0, "2xf64"), "%y = tosa.cast %k : (<2xf64>) -> <2xbf16>")
    report = tosa_mx.check(tosa_mx.legalize(tosa_mx.parse(text)), tosa_mx.Target(profiles="pro_fp"))
    assert [(each.code, is_advised(each)) for each in report.diagnostics] == [("missing-extension", False)]


@pytest.mark.parametrize("text", [IN_F64, FOREIGN, PRINTING])
def test_every_command_advises_the_flag_and_then_succeeds(text, cli, tmp_path):
    (path := tmp_path / "m.mlir").write_text(text)
    for command in (["check"], ["run", "--random"], ["convert", "-o", tmp_path / "m.tosa"]):
        refused, fixed = cli(*command, path), cli(*command, path, "--legalize")
        assert refused.status and ADVICE in refused.err, command
        assert fixed.status == 0 and "legalized" in fixed.err and ADVICE not in fixed.err
    assert cli("check", tmp_path / "m.tosa").status == 0


def test_a_conversion_that_would_still_fail_is_not_advised(cli, tmp_path):
    (path := tmp_path / "m.mlir").write_text(function("", '%y = "linalg.fill"() : () -> <2xf64>'))
    outcome = cli("convert", path, "-o", tmp_path / "m.tosa")
    assert outcome.status == 3 and ADVICE not in outcome.err


def test_each_kind_of_change_gets_a_line_and_a_risk_is_marked(cli, tmp_path):
    (path := tmp_path / "m.mlir").write_text(IN_F64)
    rounding, harmless = cli("check", "--legalize", path).err.splitlines()
    assert "f64 became f32" in rounding and "can move a result" in rounding
    assert "tosa.identity (2 places)" in harmless and "can move" not in harmless


def test_python_prints_the_same_lines_if_asked(capsys):
    tosa_mx.legalize(tosa_mx.parse(IN_F64))
    tosa_mx.legalize(tosa_mx.parse(IN_F64), verbose=True)
    assert capsys.readouterr().out.count("can move a result") == 1


def test_a_valid_model_gets_no_line(cli, tmp_path):
    (path := tmp_path / "m.mlir").write_text(function("", const("y", 1, "2xi64")))
    assert cli("check", "--legalize", path).err == ""


def test_the_model_given_is_left_as_it_was():
    model = tosa_mx.parse(IN_F64)
    assert tosa_mx.check(tosa_mx.legalize(model)) and not tosa_mx.check(model)
