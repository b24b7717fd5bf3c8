"""The models in conformance/check, each with its expected codes beside the lines."""

import ast
import re
import sys
from pathlib import Path

import pytest

import tosa_mx
from support.outside import ROOT
from tosa_mx import checker
from tosa_mx.checker.codes import Code
from tosa_mx.model_files import load_chunks
from tosa_mx.support.errors import Problem

CASES = sorted((ROOT / "conformance/check").glob("*.mlir"))


def expected(path):
    lines = enumerate(path.read_text().splitlines(), 1)
    return [(at, code) for at, line in lines for code in line.partition("// expect:")[2].split()]


def reported(path):
    models = list(load_chunks(path))
    assert not [model for model in models if isinstance(model, tosa_mx.Error)]
    return [(each.line, each.code) for model in models for each in tosa_mx.check(model).diagnostics]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_exactly_the_expected_codes_are_reported(path):
    assert reported(path) == expected(path)


def test_every_code_has_a_case():
    assert {code for path in CASES for _, code in expected(path)} == set(Code)


def test_every_place_that_makes_a_finding_has_a_case(monkeypatch):
    tripped, initialise = set(), Problem.__init__

    def record(*arguments, **options):
        caller = sys._getframe(1)
        tripped.add((Path(caller.f_code.co_filename).name, caller.f_lineno))
        initialise(*arguments, **options)

    monkeypatch.setattr(Problem, "__init__", record)
    for path in CASES:
        reported(path)
    places = {
        (path.name, node.lineno)
        for path in Path(checker.__file__).parent.rglob("*.py")
        if path.name != "expectations.py"  # That judges the comments of a lit test, and not a model.
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Problem"
    }
    assert len(places) > len(Code)
    assert not places - tripped


def test_the_manual_lists_every_code():
    codes = (ROOT / "docs/checking.md").read_text().partition("## Codes")[2]
    listed = re.findall(r"(?m)(?:^-|\*\*|(?<=`),) `([a-z][a-z-]*)`", codes)
    assert sorted(listed) == sorted(Code)
