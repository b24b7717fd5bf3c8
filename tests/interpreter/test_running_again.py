"""What is remembered about a model changes no result, skips no check, and keeps nothing alive."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tosa_mx
from tosa_mx import checker

ROWS = "tensor<?xi16>"
NEGATE = f"""
func.func @main(%x: {ROWS}, %y: {ROWS}, %zero: tensor<1xi16>) -> {ROWS} {{
  %sum = tosa.bitwise_or %x, %y : ({ROWS}, {ROWS}) -> {ROWS}
  %z = tosa.negate %sum, %zero, %zero : ({ROWS}, tensor<1xi16>, tensor<1xi16>) -> {ROWS}
  return %z : {ROWS}
}}"""


def negated(model, length, other_length=1, zero=0, **options):
    inputs = [np.arange(length, dtype=np.int16), np.zeros(other_length, np.int16), np.int16([zero])]
    (result,) = tosa_mx.run(model, inputs, **options).values()
    return result.tolist()


def test_a_model_is_checked_once(monkeypatch):
    model = tosa_mx.parse(NEGATE)
    negated(model, 2)
    monkeypatch.delattr(checker, "require_valid")
    assert negated(model, 3) == [0, -1, -2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"other_length": 2}, "do not broadcast"),
        ({"zero": 1}, "only i8 has zero points"),
        ({"target": tosa_mx.Target(profiles=["pro_fp"])}, "pro_int"),
        ({"target": ["pro_fp"]}, "expected a tosa_mx.Target"),
    ],
)
def test_a_later_run_is_refused_as_a_first_one_would_be(change, message):
    model = tosa_mx.parse(NEGATE)
    for _ in range(2):
        assert negated(model, 3) == [0, -1, -2]
        with pytest.raises(tosa_mx.Error, match=message):
            negated(model, 3, **change)


def test_a_later_run_keeps_to_its_own_limit():
    wide = "tensor<100xi32>"
    cast = f"%y = tosa.cast %x : (tensor<100xi8>) -> {wide}"
    model = tosa_mx.parse(f"func.func @main(%x: tensor<100xi8>) -> {wide} {{\n{cast}\nreturn %y : {wide}\n}}")
    tosa_mx.run(model, [np.zeros(100, np.int8)])
    with pytest.raises(tosa_mx.Error, match="400 bytes, over the limit of 399"):
        tosa_mx.run(model, [np.zeros(100, np.int8)], max_tensor_bytes=399)


def test_threads_may_run_one_model_on_different_shapes():
    model, lengths = tosa_mx.parse(NEGATE), [2, 3, 5, 30_000] * 10
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda length: negated(model, length), lengths))
    assert results == [list(range(0, -length, -1)) for length in lengths]


def test_a_model_that_has_run_can_be_freed():
    model = tosa_mx.parse(NEGATE)
    negated(model, 2)
    references = [weakref.ref(model), weakref.ref(model.functions[0])]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]
