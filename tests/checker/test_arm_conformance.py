"""A seeded sample of Arm's conformance suite. `python -m tools.arm_suite` takes all of it."""

import random

import pytest

from support.outside import arm_folder
from tools.arm_suite import OPERATORS, cases, disagreements, generate

# Convolutions and products take minutes to generate. tosa-opt gets the first three wrong.
QUICK = [
    name for name in OPERATORS if not any(part in name for part in ("conv", "matmul", "pool", "cast", "arg"))
]
SAMPLE = sorted({"pad", "tile", "while_loop", *random.Random(0).sample(QUICK, 2)})


@pytest.mark.slow
@pytest.mark.parametrize("operator", SAMPLE)
def test_the_verdict_is_the_reference_models(operator, tmp_path):
    arm_folder()
    generate(tmp_path, [operator])
    tests = cases(tmp_path, [operator])
    assert {case.expected_failure for case in tests} == {True, False}
    assert not disagreements(tests)
