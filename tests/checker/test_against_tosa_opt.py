"""Our verdicts beside tosa-opt's. Each disagreement must be a listed divergence."""

import csv
import random
import re
from dataclasses import replace
from itertools import groupby, product

import pytest

import tosa_mx
from support.operator_models import build, every_row, mutant
from support.outside import ROOT, reference_data
from support.tosa_opt import WIDEST, disagreements, is_listed, is_noted, refusals, unlisted
from tosa_mx.checker.divergences import divergences
from tosa_mx.model_files import load_chunks
from tosa_mx.spec.operators import operator
from tosa_mx.spec.target import Target
from tosa_mx.support.errors import Status
from tosa_mx.text import write_text

ELEMENTS = [row.types[0] for row in operator("tosa.const").rows]


def narrower(target):
    """The target with each extension taken away, at version 1.0, and with the integer profile only."""
    fewer = [set(target.extensions) - {extension} for extension in target.extensions]
    changes = [*({"extensions": each} for each in fewer), {"spec_version": "1.0"}, {"profiles": ["pro_int"]}]
    return [changed for change in changes if (changed := replace(target, **change)) != target]


def around_the_minimal_target(texts):
    for text in texts:
        if minimal := tosa_mx.check(tosa_mx.parse(text)).minimal_target:
            yield from ((text, target) for target in (minimal, *narrower(minimal)))


def test_cast_agrees_on_every_pair_of_element_types():
    pairs = [(str(build("tosa.cast", types)), WIDEST) for types in product(ELEMENTS, repeat=2)]
    assert sum(tosa_mx.check(tosa_mx.parse(text)).ok for text, _ in pairs) == 112
    assert not list(disagreements(pairs))


def test_cast_agrees_with_each_requirement_taken_away():
    texts = [str(build("tosa.cast", row.types)) for row in operator("tosa.cast").rows]
    assert not list(disagreements(list(around_the_minimal_target(texts))))


@pytest.mark.slow
def test_type_rows_agree():
    """Every row, but for a sample of the thousand mixed convolutions and products."""
    rng = random.Random(0)
    models = [model for model in every_row() if len(operator(model.name).rows) < 100 or rng.random() < 0.05]
    assert not list(unlisted(list(around_the_minimal_target(map(str, models)))))


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_mutants_agree(count):
    rng = random.Random(count)
    assert not list(unlisted([(str(mutant(rng, unknown=at % 2)), WIDEST) for at in range(count)]))


@pytest.mark.slow
def test_public_models_agree():
    texts = []
    for path in [*reference_data("corpus").rglob("*.mlir"), *reference_data("models").rglob("*.mlir")]:
        for model in load_chunks(path):
            if not isinstance(model, tosa_mx.Error) and model.functions and not model.modules:
                text = write_text(replace(model, annotations={}, name=None))
                if "{-#" not in text:  # resources cannot stand inside a module
                    texts.append(text.strip().removeprefix("module {").removesuffix("}"))
    texts = sorted(set(texts))
    assert len(texts) > 300
    assert not list(unlisted([*((text, WIDEST) for text in texts), *around_the_minimal_target(texts)]))


def chunks(name):
    return (ROOT / "conformance/check" / name).read_text().split("// -----\n")


def opposite_verdicts(texts):
    theirs = {}
    for own_target in (True, False):
        group = [text for text in texts if ("tosa.target_env" in text) == own_target]
        theirs.update(zip(group, refusals(group, None if own_target else WIDEST), strict=True))
    ours = [tosa_mx.check(tosa_mx.parse(text), Target()).status is Status.INVALID for text in texts]
    return [text for text, refused in zip(texts, ours, strict=True) if refused != bool(theirs[text])]


def test_each_divergence_has_a_model_that_shows_it():
    shown = opposite_verdicts(chunks("divergences.mlir"))
    assert [re.search(r"// divergence: (\S+)", text)[1] for text in shown] == [d.name for d in divergences()]


@pytest.mark.parametrize("divergence", [each for each in divergences() if each.sure], ids=lambda d: d.name)
def test_a_divergence_is_noted_on_its_model_but_not_beside_a_plain_error(divergence):
    (text,) = (text for text in chunks("divergences.mlir") if f"// divergence: {divergence.name}\n" in text)
    if divergence.unless:  # it is told on a warning, which a bare constant does not get
        text = str(build("tosa.cast_to_block_scaled", operator("tosa.cast_to_block_scaled").rows[0].types))
    report = tosa_mx.check(tosa_mx.parse(text))
    assert f"tosa-opt differs: it {divergence.theirs}" in [n for d in report.diagnostics for n in d.notes]
    if not report.ok:
        assert not is_noted(tosa_mx.check(tosa_mx.parse(text + "func.func @wrong(%x: f32) { return }")))


def pool(result):
    types = f"(tensor<1x4x4x1xf32>) -> tensor<{result}xf32>"
    operation = f"%y = tosa.max_pool2d %x kernel([2, 2]) stride([2, 2]) pad([0, 0, 0, 0]) : {types}"
    return tosa_mx.parse(f"func.func @main(%x: tensor<1x4x4x1xf32>) {{ {operation}\n return }}")


def test_a_wrong_height_has_no_note_as_tosa_opt_refuses_it_too():
    shapes = ("1x3x2x1", "2x2x3x1", "2x2x2x1", "1x2x2x5")
    assert [is_noted(tosa_mx.check(pool(shape))) for shape in shapes] == [False, False, True, True]


@pytest.mark.parametrize(
    ("version", "last", "noted"),
    [
        ("1.1.draft", "reverse %x axis(0)", True),
        ("1.0", "reverse %x axis(0)", False),
        ("1.1.draft", "bitwise_not %x", False),
    ],
)
def test_errors_that_are_not_shown_count_against_a_note(version, last, noted):
    operations = [*["reverse %x axis(0)"] * 6, last]
    body = "".join(f"%{n} = tosa.{each} : (!t) -> !t\n" for n, each in enumerate(operations))
    model = tosa_mx.parse(f"!t = tensor<2xi8>\nfunc.func @main(%x: !t) {{ {body} return }}")
    assert is_noted(tosa_mx.check(model, Target(spec_version=version, profiles=["pro_fp"]))) == noted


def llvm_tests():
    """Each part of LLVM's own tests that we can read, with its target and strict tosa-opt's verdict."""
    folder = reference_data("llvm-tests")
    rows = csv.DictReader((folder / "VERDICTS.tsv").read_text().splitlines(), delimiter="\t")
    for name, group in groupby(rows, key=lambda row: row["file"]):
        models = list(load_chunks(folder / name))
        for row in group:
            flags = dict(re.findall(r"--([\w-]+) (?!--)(\S+)", row["target"]))
            lists = {key: re.findall(r"\w+", flags.get(key, "")) for key in ("profiles", "extensions")}
            target = Target(spec_version=flags["spec-version"], level=flags["level"], **lists)
            if not isinstance(model := models[int(row["chunk"])], tosa_mx.Error):
                yield (name, row["chunk"]), model, target, row["tosa_opt_strict"] != "valid"


@pytest.mark.slow
def test_on_llvms_tests_each_note_is_true_and_each_difference_is_listed():
    notes = 0
    for where, model, target, refused in llvm_tests():
        report = tosa_mx.check(model, target)
        differs = (report.status is Status.INVALID) != refused
        assert is_listed(model, report) if differs else not is_noted(report), where
        notes += is_noted(report)
    assert notes >= 16


def test_the_manual_counts_the_divergences():
    assert f" {len(divergences())} known cases" in (ROOT / "docs/differences.md").read_text()
