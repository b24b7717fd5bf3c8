import json
from xml.etree.ElementTree import parse

import pytest

from specs.derive_operators import derive, render
from support.outside import ROOT, reference_data
from tosa_mx.checker.rules import RULES
from tosa_mx.spec.operators import operator, operator_names
from tosa_mx.spec.tables import specification_commit
from tosa_mx.spec.target import Target
from tosa_mx.spec.tool_rows import tool_rows
from tosa_mx.support.errors import UsageError

STORED = (ROOT / "specs/operators.json").read_text()


def test_the_script_reproduces_the_table():
    root = parse(reference_data("spec/tosa.xml")).getroot()
    assert render(derive(root, specification_commit())) + "\n" == STORED


def test_the_table_has_every_operator_and_row():
    operators = json.loads(STORED)["operators"].values()
    assert len(operators) == 100
    assert sum(len({tuple(types) for types, _, _ in facts["rows"]}) for facts in operators) == 1931


def test_every_operator_has_a_rule():
    assert set(RULES) == set(operator_names())


def test_the_rows_that_only_arms_tools_have():
    counts = {name: len(rows) for name in operator_names() if (rows := tool_rows(operator(name)))}
    convolutions = dict.fromkeys(("tosa.conv2d", "tosa.conv3d", "tosa.transpose_conv2d"), 239)
    assert counts == convolutions | {"tosa.gather": 12, "tosa.scatter": 12}


def test_a_target_takes_the_names_of_mlir_and_of_the_specification():
    target = Target(level="8K", profiles="PRO-FP", extensions=["EXT-MX-COMMON", "bf16", "mx_common"])
    assert str(target) == "--level 8k --profiles pro_fp --extensions bf16,mx_common"


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(UsageError, match="unknown profile 'pro_gpu'; choose from pro_int, pro_fp"):
        Target(profiles=["pro_gpu"])
    with pytest.raises(UsageError, match="unknown profile '3'"):
        Target(profiles=3)
