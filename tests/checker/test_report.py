"""Targets, the minimal target, and what diagnostics say."""

import copy
import random
from dataclasses import replace

import pytest

import tosa_mx
from support.operator_models import TEMPLATES, build, every_row, mutant
from tosa_mx import Target
from tosa_mx.checker import check_at_run_time, require_valid
from tosa_mx.flatbuffer import write_flatbuffer
from tosa_mx.formats import BF16, F4E2M1FN, F32, FORMATS, I8, I32, MX
from tosa_mx.ir.types import ShapeType, TensorType
from tosa_mx.spec.operators import operator
from tosa_mx.support.errors import InvalidModelError, Problem, UnsupportedError, UsageError

MXFP4 = MX[F4E2M1FN]
CAST = str(build("tosa.cast", (BF16, MXFP4)))
CAST_FLAGS = "--spec-version 1.1.draft --level 8k --profiles pro_fp --extensions bf16,mx_common,mx_fp4e2m1"


def check(text, **target):
    return tosa_mx.check(tosa_mx.parse(str(text)), Target(**target))


def codes(report):
    return [diagnostic.code for diagnostic in report.diagnostics]


def with_target(text, version="1.0", profiles="pro_fp", extensions=""):
    fields = f'"{version}", level = "8k", profiles = [{profiles}], extensions = [{extensions}]'
    attribute = f"tosa.target_env = #tosa.target_env<specification_version = {fields}>"
    return f"module attributes {{{attribute}}} {{{text}}}"


def test_a_block_scaled_cast_needs_all_its_extensions():
    report = check(CAST)
    assert report.ok
    assert str(report.minimal_target) == CAST_FLAGS
    assert set(report.needed_by) == {"1.1.draft", "pro_fp", "bf16", "mx_common", "mx_fp4e2m1"}
    assert report.needed_by["bf16"][::2] == ("tosa.cast", 2)


def test_an_error_names_what_is_missing_and_the_flags_that_mend_it():
    report = check(CAST, spec_version="1.0", extensions=["bf16"])
    (error,) = report.diagnostics
    assert error.message.endswith("needs extensions mx_common, mx_fp4e2m1 and version 1.1.draft")
    assert error.remedy == f"pass {CAST_FLAGS}"
    assert str(report.minimal_target) == CAST_FLAGS


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"level": "8k"}, []),
        ({"spec_version": "1.1.draft"}, []),
        ({"extensions": "bf16,mx_common,mx_fp4e2m1"}, []),
        ({"spec_version": "1.0"}, ["spec-version"]),
        ({"profiles": "pro_fp"}, ["missing-extension"]),
        ({"extensions": "bf16,mxfp"}, ["missing-extension"]),
        ({"profiles": "pro_int", "extensions": "bf16,mx_common,mx_fp4e2m1"}, ["invalid-target"]),
    ],
)
def test_an_unstated_part_is_free(target, expected):
    assert codes(check(CAST, **target)) == expected


def test_flags_override_the_module():
    narrow, wide = with_target(CAST), with_target(CAST, "1.1.draft", extensions="bf16, mx_common, mx_fp4e2m1")
    assert not check(narrow).ok
    assert check(narrow, spec_version="1.1.draft", extensions="bf16,mx_common,mx_fp4e2m1").ok
    assert check(wide, level="none").ok
    assert not check(wide, profiles="pro_fp").ok


def test_a_nested_module_inherits_the_target():
    assert codes(check(with_target(f"module {{ {CAST} }}"))) == ["missing-extension"]


def test_the_released_version_is_preferred_but_advice_keeps_to_what_was_given():
    gather = build("tosa.gather", (I32, I8))
    assert str(check(gather).minimal_target) == "--spec-version 1.0 --level 8k --profiles pro_int"
    assert check(gather, profiles="pro_fp").ok
    assert codes(check(gather, profiles="pro_fp", spec_version="1.0")) == ["missing-profile"]


def test_every_type_row_is_valid_under_its_minimal_target_and_no_less():
    rng = random.Random(0)
    for model in every_row():
        if rng.random() * len(operator(model.name).rows) < 10:
            parsed = tosa_mx.parse(str(model))
            minimal = tosa_mx.check(parsed).minimal_target
            assert tosa_mx.check(parsed, minimal).ok, model
            for extension in minimal.extensions:
                fewer = replace(minimal, extensions=set(minimal.extensions) - {extension})
                assert not tosa_mx.check(parsed, fewer).ok, model


def test_hiding_dimensions_never_makes_a_valid_operation_invalid():
    rng = random.Random(0)
    for name in [*TEMPLATES] * 6:
        model = build(name, rng.choice(operator(name).rows).types)
        for value in model.operands + model.results if name != "tosa.const" else ():
            if value.element is not None and value.value is None:
                hidden = [None if rng.random() < 0.5 else size for size in value.shape]
                value.shape = None if rng.random() < 0.3 else hidden
        assert set(codes(check(model))) <= {"function-signature", "deprecated"}, model


def test_run_time_rules_find_what_a_question_mark_hid():
    rng, refused = random.Random(1), 0
    for _ in range(500):
        exact = mutant(rng, unknown=False)
        hidden = copy.deepcopy(exact)
        for value in hidden.operands:
            if value.element is not None and value.value is None:
                value.shape = [None] * len(value.shape)
        if exact.name == "tosa.const" or any(0 in (v.shape if v.element else ()) for v in exact.operands):
            continue
        model, expected = tosa_mx.parse(str(hidden)), set(codes(check(exact))) - {"deprecated"}
        if not tosa_mx.check(model).ok or expected & {"level", "block-shape"}:
            continue
        types = [
            ShapeType(len(v.shape)) if v.element is None else TensorType(tuple(v.shape), v.element)
            for v in exact.operands
        ]
        values = [
            v.shape if v.element is None else None if v.value is None else [v.value] for v in exact.operands
        ]
        try:
            check_at_run_time(model.functions[0].body.operations[-2], types, values.__getitem__)
            found = set()
        except Problem as problem:
            found, refused = {problem.code}, refused + 1
        assert found == expected, exact
    assert refused > 50


def test_one_forgotten_flag_does_not_flood():
    lines = [f"%{at} = tosa.abs %x : (tensor<bf16>) -> tensor<bf16>" for at in range(100)]
    report = check("\n".join(["func.func @main(%x: tensor<bf16>) {", *lines, "return }"]), profiles="pro_fp")
    assert len(report.diagnostics) == 5
    assert report.diagnostics[-1].notes == ("the same goes for 95 more",)


def test_an_unfit_type_shows_the_nearest_rows_and_a_way_round():
    (error,) = check(build("tosa.cast", (FORMATS["f16"], BF16))).diagnostics
    assert error.notes[0].startswith("nearest legal types: input f16, output ")
    assert error.remedy == "pass --legalize to fix this; or cast to f32 first, then to bf16"


def test_a_diagnostic_gives_the_numbers_and_the_source_location():
    text = f'%0 = tosa.cast %x : (tensor<48xf32>) -> tensor<48x{MXFP4}> loc("net.py":3:4)'
    (error,) = check(f"func.func @main(%x: tensor<48xf32>) {{ {text} return }}").diagnostics
    assert "last dimension 48 is not a multiple of 32" in error.message
    assert error.notes == ("from net.py:3:4",)


def test_a_flatbuffer_diagnostic_names_the_operator_and_tensor(tmp_path):
    path = tmp_path / "model.tosa"
    path.write_bytes(write_flatbuffer(tosa_mx.parse(str(build("tosa.add", (I8,))))))
    (error,) = tosa_mx.check(tosa_mx.load(path)).diagnostics
    assert error.line is None
    assert error.message.startswith("tosa.add writing 'r0': ")


def test_no_weight_is_decoded():
    conv = build("tosa.conv2d", (F32,) * 6)
    conv.operands[1].value = conv.operands[2].value = 1
    model = tosa_mx.parse(str(conv))
    for operation in model.functions[0].body.operations[:2]:
        object.__setattr__(operation.attributes["values"], "decode", pytest.fail)
    assert tosa_mx.check(model).ok


def nested_loops(depth):
    opening = "%r{0} = tosa.while_loop (%c{1} = %c{0}) : (!b) -> !b {{ tosa.yield %c{1} : !b }}"
    opening += " do {{ ^bb0(%c{1}: !b):"
    lines = [opening.format(at, at + 1) for at in range(depth)]
    lines += [f"tosa.yield %c{at} : !b }}" for at in range(depth, 0, -1)]
    return "\n".join(["!b = tensor<i1>", "func.func @main(%c0: !b) {", *lines, "return }"])


@pytest.mark.parametrize(("depth", "level"), [(6, "8k"), (7, "none"), (256, "none"), (257, None)])
def test_nesting_sets_the_level(depth, level):
    assert getattr(check(nested_loops(depth)).minimal_target, "level", None) == level


def test_require_valid_tells_invalid_from_unsupported_and_lets_an_inferred_dimension_run():
    with pytest.raises(InvalidModelError, match="type-combination"):
        require_valid(tosa_mx.parse(str(build("tosa.add", (I8,)))))
    with pytest.raises(UnsupportedError, match="other-dialect"):
        require_valid(tosa_mx.parse('"acme.op"() : () -> ()'))
    reshape = build("tosa.reshape", (F32,))
    reshape.operands[1].shape = [-1, 32]
    (warning,) = require_valid(tosa_mx.parse(str(reshape))).diagnostics
    assert (warning.severity, warning.remedy) == ("warning", "write [4, 32]")


@pytest.mark.parametrize("arguments", [("model.mlir",), (tosa_mx.parse(""), "pro_fp")])
def test_wrong_arguments_are_usage_errors(arguments):
    with pytest.raises(UsageError):
        tosa_mx.check(*arguments)


@pytest.mark.parametrize(("operator", "truth"), [("tosa.abs", True), ("tosa.add", False), ("my.op", False)])
def test_a_report_is_true_only_if_it_is_ok(operator, truth):
    text = f'func.func @main(%x: T) -> T {{ %y = "{operator}"(%x) : (T) -> T\n return %y : T }}'
    assert bool(tosa_mx.check(tosa_mx.parse(text.replace("T", "tensor<2xf32>")))) is truth


def test_another_dialect_does_not_hide_an_error(cli, tmp_path):
    model = tmp_path / "m.mlir"
    model.write_text("""func.func @main() -> tensor<5xi32> {
      %ones = arith.constant dense<1> : tensor<4xi32>
      %count = tosa.clz %ones : (tensor<4xi32>) -> tensor<5xi32>
      return %count : tensor<5xi32>
    }""")
    report = tosa_mx.check(tosa_mx.load(model))
    assert [each.code for each in report.diagnostics] == ["other-dialect", "result-shape"]
    assert cli("check", model).status == 1


@pytest.mark.parametrize(
    ("values", "codes"),
    [("[-7, 7]", []), ("[0, -8]", ["value-range"]), ("-8", ["value-range"]), ('"0x0708"', ["value-range"])],
)
def test_an_i4_constant_of_minus_8_is_valid_with_a_warning(values, codes):
    constant = f"%c = tosa.const values(dense<{values}> : tensor<2xi4>) : () -> tensor<2xi4>"
    text = f"func.func @main() -> tensor<2xi4> {{\n{constant}\nreturn %c : tensor<2xi4>\n}}"
    report = tosa_mx.check(tosa_mx.parse(text))
    assert report.ok and [each.code for each in report.diagnostics] == codes


@pytest.mark.parametrize(("name", "status"), [("nan_mod", 3), ("nanMode", 3), ("name", 0), ("my.nan_mod", 0)])
def test_a_misspelt_attribute_that_has_a_default_gets_no_verdict(name, status):
    model = f"""func.func @main(%x: tensor<2xf32>) {{
      %0 = tosa.abs %x {{{name} = "IGNORE"}} : (tensor<2xf32>) -> tensor<2xf32>
      %1 = tosa.maximum %x, %x {{{name} = "IGNORE"}} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
      return }}"""
    assert check(model).status == status
