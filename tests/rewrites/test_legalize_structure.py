"""Other dialects, the printing harness, sizes of -1, powers and regions."""

import numpy as np
import pytest

import tosa_mx
from support.legalizing import const, errors, function, legalized, module, run, shape


@pytest.mark.parametrize(
    "line",
    [
        "arith.constant dense<[1, -2]> : <2xi32>",
        '"arith.constant"() <{value = dense<[1, -2]> : <2xi32>}> : () -> <2xi32>',
    ],
)
def test_arith_constant(line):
    assert run(function("", f"%k = {line}", "%y = tosa.abs %k : (<2xi32>) -> <2xi32>")).tolist() == [1, 2]


def test_tensor_cast_holds_the_value_to_its_new_shape():
    text = function("%x: <?xf32>", "%y = tensor.cast %x : <?xf32> to <2xf32>")
    assert run(text, np.float32([1, 2])).tolist() == [1, 2]
    with pytest.raises(tosa_mx.Error, match=r"\[2\]"):
        run(text, np.float32([1, 2, 3]))


@pytest.mark.parametrize("element", ["f64", "!quant.uniform<u8:f32, 0.5>", "!quant.uniform<i16:f32, 0.5>"])
def test_tensor_empty_is_zeros_of_its_constant_sizes(element):
    text = function("", "%n = arith.constant 3 : index", f"%y = tensor.empty(%n) : <?x2x{element}>")
    assert run(text).tolist() == [[0, 0]] * 3


def test_what_is_printed_follows_what_is_returned():
    text = module(
        "func.func private @printMemrefF32(<*xf32>)",
        "func.func @main() -> <2xf32> {",
        const("a", "[1.5, -2.0]", "2xf32"),
        "%b = tosa.abs %a : (<2xf32>) -> <2xf32>",
        "%c = tosa.floor %a : (<2xf32>) -> <2xf32>",
        *(f"%u{v} = tensor.cast %{v} : <2xf32> to <*xf32>" for v in "bc"),
        *(f"call @printMemrefF32(%u{v}) : (<*xf32>) -> ()" for v in "cb"),
        "return %a : <2xf32>\n}",
    )
    results = tosa_mx.run(legalized(text))
    assert [each.tolist() for each in results.values()] == [[1.5, -2], [1, -2], [1.5, 2]]


@pytest.mark.parametrize(
    ("given", "result"), [("4x6", "8x3"), ("?x6", "?x3"), ("?x?", "?x3"), ("4x?", "?x3")]
)
def test_a_size_of_minus_one_in_reshape(given, result):
    line = f"%y = tosa.reshape %x, %s : (<{given}xi32>, !tosa.shape<2>) -> <{result}xi32>"
    x = np.arange(24, dtype=np.int32).reshape(4, 6)
    assert (
        run(function(f"%x: <{given}xi32>", shape("s", [-1, 3]), line), x).tolist()
        == x.reshape(-1, 3).tolist()
    )


@pytest.mark.parametrize(("given", "result"), [("4x6", "3x2"), ("?x6", "?x2")])
def test_a_size_of_minus_one_in_slice(given, result):
    line = f"%y = tosa.slice %x, %a, %n : (<{given}xi32>, !tosa.shape<2>, !tosa.shape<2>) -> <{result}xi32>"
    x = np.arange(24, dtype=np.int32).reshape(4, 6)
    text = function(f"%x: <{given}xi32>", shape("a", [1, 2]), shape("n", [-1, 2]), line)
    assert run(text, x).tolist() == x[1:, 2:4].tolist()


def power(exponent, element="f32"):
    line = f"%y = tosa.pow %x, %n : (<?x{element}>, <1x{element}>) -> <?x{element}>"
    return function(f"%x: <?x{element}>", const("n", float(exponent), f"1x{element}"), line)


@pytest.mark.parametrize("exponent", [-3, -2, 0, 1, 2, 3, 4, 7])
def test_powers_of_negative_numbers(exponent):
    x = np.float32([-2, -0.5, 4, *([-0.0, 0.0] if exponent > 0 else [])])
    assert run(power(exponent), x).tobytes() == np.float32([v**exponent for v in x.tolist()]).tobytes()


@pytest.mark.parametrize("exponent", [-1, 2, 3, 4])
def test_a_power_that_ran_before_gives_the_same_bits(exponent):
    every_f16 = np.arange(1, 0x7C00, dtype=np.uint16).view(np.float16)
    some_f32 = np.random.default_rng(0).integers(1, 0x7F800000, 20_000, np.uint32).view(np.float32)
    for element, x in (("f16", every_f16), ("f32", some_f32)):
        text = power(exponent, element)
        assert run(text, x).tobytes() == tosa_mx.run(tosa_mx.parse(text), [x])["out0"].tobytes()


@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
@pytest.mark.parametrize(("exponent", "is_fixed"), [(2, True), (3, True), (2.5, False)])
def test_a_negative_base_says_whether_legalizing_helps(exponent, is_fixed, suffix, tmp_path):
    tosa_mx.save(tosa_mx.parse(power(exponent)), tmp_path / f"m{suffix}")
    with pytest.raises(tosa_mx.Error, match="negative base") as failure:
        tosa_mx.run(tosa_mx.load(tmp_path / f"m{suffix}"), [np.float32([-1])])
    assert ("pass --legalize to fix this" in str(failure.value)) == is_fixed


LOOP_WITH_CAPTURES = module(
    "func.func @main(%step: <i32>, %limit: <i32>, %double: <i1>) -> <i32> {",
    const("start", 1, "i32"),
    const("shift", 0, "1xi8"),
    "%r = tosa.while_loop (%n = %start) : (<i32>) -> <i32> {",
    "  %go = tosa.greater %limit, %n : (<i32>, <i32>) -> <i1>",
    "  tosa.yield %go : <i1>",
    "} do { ^bb0(%n: <i32>):",
    "  %next = tosa.cond_if %double : <i1> -> <i32> {",
    "    %v = tosa.mul %n, %step, %shift : (<i32>, <i32>, <1xi8>) -> <i32>",
    "    tosa.yield %v : <i32>",
    "  } else {",
    "    %v = tosa.add %n, %step : (<i32>, <i32>) -> <i32>",
    "    tosa.yield %v : <i32>",
    "  }",
    "  tosa.yield %next : <i32>",
    "}",
    "return %r : <i32>\n}",
)


@pytest.mark.parametrize(("multiplies", "expected"), [(True, 27), (False, 13)])
def test_values_from_around_a_region_are_passed_in(multiplies, expected):
    assert run(LOOP_WITH_CAPTURES, np.int32(3), np.int32(11), np.bool_(multiplies)) == expected
    assert "dynamic" not in tosa_mx.check(legalized(LOOP_WITH_CAPTURES)).minimal_target.extensions


def test_an_undefined_value_in_a_region_stays_an_error():
    model = tosa_mx.legalize(tosa_mx.parse(LOOP_WITH_CAPTURES.replace("add %n, %step", "add %n, %nowhere")))
    assert "undefined-value" in [each.code for each in errors(model)]
