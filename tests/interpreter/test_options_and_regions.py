"""What a kernel takes from the run as a whole: the scale rule, warnings, regions and variables."""

import math
import warnings

import numpy as np
import pytest

import tosa_mx
from support.one_operator import mx, run_operator

ROW, FLAGS = "tensor<?xf32>", "tensor<?xi1>"


@pytest.mark.parametrize(("rule", "scale"), [("floor", 127), ("rceil", 128)])
def test_both_block_casts_follow_the_scale_rule(rule, scale):
    """7 has the exponent of fp4's largest number, 6, but does not fit under it."""
    operands, size = [("32xf32", [7] * 32)], "block_size = #tosa.block_size<BLOCK_SIZE_32>"
    (blocks,) = run_operator("cast", operands, [f"32x{mx('f4E2M1FN')}"], scale_rule=rule)
    planes = run_operator(
        "cast_to_block_scaled", operands, ["32xf4E2M1FN", "1xf8E8M0FNU"], size, scale_rule=rule
    )
    assert blocks.scales.tolist() == planes[1].view(np.uint8).tolist() == [scale]


@pytest.mark.parametrize(
    ("source", "value", "result", "count"),
    [("f32", 2, "i8", 0), ("f32", math.nan, "f16", 0), ("bf16", math.nan, "i8", 1), ("i32", -1, "i8", 0)],
)
def test_only_a_nan_that_becomes_an_integer_warns(source, value, result, count):
    with warnings.catch_warnings(record=True, action="always") as caught:
        run_operator("cast", [(f"2x{source}", [1, value])], [f"2x{result}"], allow_overflow=True)
    assert [each.category for each in caught] == [tosa_mx.RoundingWarning] * count


def test_a_cast_that_runs_twice_warns_once():
    text = f"""
    func.func @narrow(%x: {ROW}) {{
      %y = tosa.cast %x : ({ROW}) -> tensor<?xi8>
      return
    }}
    func.func @main(%x: {ROW}) -> {ROW} {{
      func.call @narrow(%x) : ({ROW}) -> ()
      func.call @narrow(%x) : ({ROW}) -> ()
      return %x : {ROW}
    }}"""
    with warnings.catch_warnings(record=True, action="always") as caught:
        tosa_mx.run(tosa_mx.parse(text), {"x": [math.nan]}, allow_overflow=True)
    assert len(caught) == 1


def branch(condition):
    regions = ", ".join(
        f"""{{
        ^bb0(%a: {ROW}, %b: {ROW}):
          %r = tosa.{operator} %a, %b : ({ROW}, {ROW}) -> {ROW}
          tosa.yield %r, %a : {ROW}, {ROW}
        }}"""
        for operator in ("sub", "add")
    )
    text = f"""
    func.func @main(%c: {FLAGS}, %x: {ROW}, %y: {ROW}) -> ({ROW}, {ROW}) {{
      %z:2 = "tosa.cond_if"(%c, %x, %y) ({regions}) : ({FLAGS}, {ROW}, {ROW}) -> ({ROW}, {ROW})
      return %z#0, %z#1 : {ROW}, {ROW}
    }}"""
    results = tosa_mx.run(tosa_mx.parse(text), {"c": np.array(condition), "x": [5], "y": [2]})
    return [each.item() for each in results.values()]


def test_the_condition_chooses_the_region():
    assert (branch([True]), branch([False])) == ([3, 5], [7, 5])
    with pytest.raises(tosa_mx.Error, match="one element"):
        branch([True, True])


def loop(condition, body):
    text = f"""
    func.func @main(%c: {FLAGS}, %x: {ROW}) -> {ROW} {{
      %r:2 = tosa.while_loop (%more = %c, %v = %x) : ({FLAGS}, {ROW}) -> ({FLAGS}, {ROW}) {{
        tosa.yield %more : {FLAGS}
      }} do {{
      ^bb0(%again: {FLAGS}, %w: {ROW}):
        %stop = tosa.logical_not %again : ({FLAGS}) -> {FLAGS}
        %next = {body} : ({ROW}) -> {ROW}
        tosa.yield %stop, %next : {FLAGS}, {ROW}
      }}
      return %r#1 : {ROW}
    }}"""
    return tosa_mx.run(tosa_mx.parse(text), {"c": np.array(condition), "x": [1, 2]})["out0"].tolist()


def test_a_loop_needs_one_flag_and_may_not_shrink_its_operands():
    assert loop([True], "tosa.reverse %w axis(0)") == [2, 1]
    with pytest.raises(tosa_mx.Error, match="single element"):
        loop([True, True], "tosa.reverse %w axis(0)")
    with pytest.raises(tosa_mx.Error, match="changes the shapes"):
        loop([True], "tosa.reduce_sum %w axis(0)")
