"""The cases in conformance/run."""

import tomllib

import numpy as np
import pytest

import tosa_mx
from support.one_operator import run_operator, shape_of
from support.outside import ROOT

CASES = {
    name: case
    for path in sorted((ROOT / "conformance" / "run").glob("*.toml"))
    for name, case in tomllib.loads(path.read_text()).items()
}


def run(case, result_types):
    return run_operator(case["operator"], case["operands"], result_types, case.get("attributes", ""))


@pytest.mark.parametrize("name", [name for name in CASES if "results" in CASES[name]])
@pytest.mark.parametrize("declared", ["static", "dynamic"])
def test_result(name, declared):
    expected = CASES[name]["results"]
    types = [type_ for type_, _ in expected]
    if declared == "dynamic":
        types = ["?x" * len(shape_of(type_)) + type_.rpartition("x")[2] for type_ in types]
    for result, (type_, elements) in zip(run(CASES[name], types), expected, strict=True):
        assert result.shape == shape_of(type_)
        if result.dtype.kind in "iu":
            assert result.ravel().tolist() == elements
        else:
            assert list(map(repr, result.astype(np.float64).ravel().tolist())) == [
                repr(float(x)) for x in elements
            ]


@pytest.mark.parametrize("name", [name for name in CASES if "error" in CASES[name]])
def test_failed_require(name):
    case = CASES[name]
    with pytest.raises(tosa_mx.Error) as caught:
        run(case, case["result_types"])
    (diagnostic,) = caught.value.diagnostics
    assert caught.value.status == 1
    assert diagnostic.message.startswith(f"tosa.{case['operator']}: ")
    assert case["error"] in diagnostic.message
    assert diagnostic.code == "require"
    assert case["operator"] in diagnostic.excerpt[0]
