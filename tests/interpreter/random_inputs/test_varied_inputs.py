"""The draws of `varied_inputs` are accepted by a model, and tell it from a wrong rewrite of it."""

import numpy as np
import pytest

import tosa_mx
from support.folds import FP8, WRONG, casts, model_text
from support.one_operator import model_text as operator_text
from tosa_mx.interpreter import execute
from tosa_mx.interpreter.random_inputs import random_inputs, varied_inputs
from tosa_mx.ir import entry_function
from tosa_mx.numerics import real_values

pytestmark = pytest.mark.filterwarnings("ignore::tosa_mx.RoundingWarning")

COUNTING_LOOP = """func.func @main(%n: tensor<i32>) -> tensor<i32> {
  %r = "tosa.while_loop"(%n) ({
  ^bb0(%i: tensor<i32>):
    %zero = tosa.const values(dense<0> : tensor<i32>) : () -> tensor<i32>
    %more = tosa.greater %i, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %more : tensor<i1>
  }, {
  ^bb0(%i: tensor<i32>):
    %one = tosa.const values(dense<1> : tensor<i32>) : () -> tensor<i32>
    %next = tosa.sub %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i32>
    tosa.yield %next : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}"""

THROUGH_A_VARIABLE = """module {
  tosa.variable @v : tensor<64xf32>
  func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
    tosa.variable_write @v, %x : tensor<64xf32>
    %y = tosa.variable_read @v : tensor<64xf32>
    %z = tosa.pow %y, %y : (tensor<64xf32>, tensor<64xf32>) -> tensor<64xf32>
    return %z : tensor<64xf32>
  }
}"""


def of(operator, operands, result, attributes=""):
    operands = [each if isinstance(each, tuple) else (each, None) for each in operands]
    return operator_text(operator, operands, [result], attributes)


def parsed(text):
    model = tosa_mx.parse(text)
    assert tosa_mx.check(model).ok
    return model, entry_function(model)


def draws(text, seed=0, **options):
    return list(varied_inputs(*parsed(text), seed, **options))


def contents(tensors):
    return [(each.shape, each.data.tobytes(), np.asarray(each.scales, float).tobytes()) for each in tensors]


def result(model, tensors):
    """Return the shape and the bits of the one result, with all NaNs alike."""
    (tensor,) = execute(*model, tensors).values()
    values = real_values(tensor).astype(float)
    return tensor.shape, np.where(np.isnan(values), np.nan, values).tobytes()


def differ(before, after, seed):
    before, after = parsed(before), parsed(after)
    return any(result(before, each) != result(after, each) for _, each in varied_inputs(*before, seed))


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_fold_is_exposed(name):
    inputs, *bodies = WRONG[name]
    assert all(differ(*(model_text(inputs, body, (2, 32)) for body in bodies), seed) for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(), (4,), (2, 32), (16, 256)], ids=str)
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_fold_is_exposed_on_every_seed_and_shape(name, shape):
    inputs, *bodies = WRONG[name]
    if ("block" in inputs and len(shape) < 2) or ("LAST" in bodies[0] and not shape):
        pytest.skip("the operators do not take this shape")
    assert all(differ(*(model_text(inputs, body, shape) for body in bodies), seed) for seed in range(20))


def test_a_right_fold_is_not():
    before, after = (model_text("f16", body, (2, 32)) for body in (casts("f32", "i16"), casts("i16")))
    assert not differ(before, after, 0)


def test_a_dropped_broadcast_is_exposed():
    before = of("add", ["?x2xi32", ("const 2x1xi32", 0)], "?x2xi32")
    assert all(differ(before, of("identity", ["?x2xi32"], "?x2xi32"), seed) for seed in range(5))


@pytest.mark.parametrize("value", ["0.0", "-1.0e9", "0xFF7FFFFF"])
def test_a_pad_that_is_folded_into_a_pool_is_exposed(value):
    def pooled(border):
        """Pad by one in all, of which the pool adds `border`."""
        image, padded = "tensor<1x8x8x2xf32>", f"tensor<1x{10 - 2 * border}x{10 - 2 * border}x2xf32>"
        amounts = [0, 0, *[1 - border] * 4, 0, 0]
        pad = f"pad = array<i64: {border}, {border}, {border}, {border}>"
        return f"""func.func @main(%x: {image}) -> {image} {{
          %s = tosa.const_shape values(dense<{amounts}> : tensor<8xindex>) : () -> !tosa.shape<8>
          %k = tosa.const values(dense<{value}> : tensor<1xf32>) : () -> tensor<1xf32>
          %p = tosa.pad %x, %s, %k : ({image}, !tosa.shape<8>, tensor<1xf32>) -> {padded}
          %r = tosa.max_pool2d %p {{kernel = array<i64: 3, 3>, stride = array<i64: 1, 1>, {pad}}}
            : ({padded}) -> {image}
          return %r : {image}
        }}"""

    assert all(differ(pooled(0), pooled(1), seed) for seed in range(3))


def test_the_first_draw_is_ordinary_and_the_rest_are_seeded_distinct_and_few():
    text = of("add", ["32x32xf32"] * 2, "32x32xf32")
    first, again, other = ([contents(each.tensors) for each in draws(text, seed)] for seed in (1, 1, 2))
    assert first[0] == contents(random_inputs(*parsed(text), 1))
    assert first == again and first[1] != other[1]
    assert 12 <= len(first) == len(set(map(str, first))) <= 16


def test_each_open_size_is_varied_alone_and_together():
    found = {
        each.tensors[0].shape: each.description for each in reversed(draws(of("abs", ["?x?xf32"], "?x?xf32")))
    }
    assert set(found) == {(2, 2), (1, 1), (3, 3), (4, 5), (1, 2), (2, 1), (3, 2), (2, 3)}
    assert found[1, 1] == "ordinary, with each ? as 1" and found[3, 2] == "ordinary, with 'x0' as 3x2"


def test_sizes_that_must_agree_change_together():
    text = of("matmul", ["1x?x?xf32", "1x?x3xf32", ("const 1xf32", 0.0), ("const 1xf32", 0.0)], "1x?x3xf32")
    assert {(1, 2, 1), (1, 1, 2), (1, 2, 3)} <= {each.tensors[0].shape for each in draws(text)}


def test_a_given_input_is_kept():
    text = of("add", ["64xf32"] * 2, "64xf32")
    tensors = random_inputs(*parsed(text), 9)
    assert all(each.tensors[1] is tensors[1] for each in draws(text, given={1: tensors[1]}))
    assert len(draws(text, given=dict(enumerate(tensors)))) == 1


@pytest.mark.parametrize(
    "text",
    [
        of("intdiv", ["200xi32"] * 2, "200xi32"),
        of("add", ["200xi32"] * 2, "200xi32"),
        of("pow", ["200xbf16"] * 2, "200xbf16"),
        of("arithmetic_right_shift", ["200xi16"] * 2, "200xi16", "round = true"),
        of("scatter", ["2x50x3xf32", "2x40xi32", "2x40x3xf32"], "2x50x3xf32"),
        model_text(FP8, casts("f32", "i32") + "; r = add c2 c2 : i32", (4, 32)),
        model_text("i32", "a = add x x; r = sub a x", (300, 300)),
        THROUGH_A_VARIABLE,
    ],
    ids=range(8),
)
def test_the_model_accepts_every_draw(text):
    model = parsed(text)
    assert len([result(model, each.tensors) for each in draws(text)]) >= 10


def test_only_the_input_at_fault_is_narrowed():
    found = draws(of("logical_left_shift", ["200xi32"] * 2, "200xi32"))
    (values, shifts), *_ = (each.tensors for each in found if "whole range" in each.description)
    assert (values.data.min(), values.data.max()) == (-(2**31), 2**31 - 1)
    assert shifts.data.min() >= 0 and shifts.data.max() < 32


def test_no_nan_is_cast_to_an_integer_but_infinities_are():
    values = np.concatenate([each.tensors[0].data for each in draws(of("cast", ["200xf32"], "200xi8"))])
    assert not np.isnan(values).any() and np.isinf(values).any()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_few_nans_leave_most_of_a_reduction_finite(axis):
    found = draws(of("abs", ["16x1000xf32"], "16x1000xf32"))
    shares = [np.isnan(each.tensors[0].data).any(axis).mean() for each in found if "NaN" in each.description]
    assert shares and all(0 < share <= 0.25 for share in shares)


def test_two_inputs_meet_in_every_pair_of_special_values():
    pairs = {
        (str(each.tensors[0].data), str(each.tensors[1].data))
        for each in draws(of("add", ["f16"] * 2, "f16"))
    }
    specials = [str(np.float16(each)) for each in (0.0, -0.0, np.inf, -np.inf, np.nan, 65504, 2**-24)]
    assert pairs >= {(a, b) for a in specials for b in specials}


def test_no_draw_makes_a_loop_long():
    counts = [int(each.tensors[0].data) for each in draws(COUNTING_LOOP)]
    assert min(counts) == -(2**31) and 0 < max(counts) < 2000


def test_a_draw_over_the_limit_on_size_is_left_out():
    found = draws(of("abs", ["?x100xf32"], "?x100xf32"), max_tensor_bytes=800)
    assert {each.tensors[0].shape[0] for each in found} == {1, 2}
