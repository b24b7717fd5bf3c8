"""Types and rows that TOSA lacks. The expected values are numpy's and Python's."""

import itertools
import operator

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.legalizing import const, errors, function, is_advised, legalized, run

DTYPES = {"i1": np.bool_, "f16": np.float16, "f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16}
DTYPES |= {f"{sign}i{n}": np.dtype(f"{sign}int{n}") for sign in ("", "u") for n in (8, 16, 32, 64)}
NO_SHIFT = const("s", 0, "1xi8")


def cast(source, target):
    return function(f"%x: <?x{source}>", f"%y = tosa.cast %x : (<?x{source}>) -> <?x{target}>")


def binary(name, element, result=None):
    type_, shift = f"<?x{element}>", (", %s", ", <1xi8>") if name == "mul" else ("", "")
    line = f"%y = tosa.{name} %a, %b{shift[0]} : ({type_}, {type_}{shift[1]}) -> <?x{result or element}>"
    return function(f"%a: {type_}, %b: {type_}", NO_SHIFT, line)


@pytest.mark.parametrize("source", DTYPES)
def test_every_cast_keeps_small_numbers(source):
    x = np.array([0, 1, 2, 100, 127]).astype(DTYPES[source])
    for target, dtype in DTYPES.items():
        assert run(cast(source, target), x).astype(float).tolist() == x.astype(dtype).astype(float).tolist()


@pytest.mark.parametrize(
    ("source", "target"), list(itertools.product(["i64", "i8", "ui32"], ["ui8", "ui16", "i16"]))
)
def test_a_cast_between_integers_keeps_the_low_bits_as_tosas_own_do(source, target):
    x = np.array([-1, -128, 255, 256, 70000, 2**31 + 5]).astype(DTYPES[source])
    assert run(cast(source, target), x).tolist() == x.astype(DTYPES[target]).tolist()


def test_a_cast_from_a_float_to_unsigned_saturates():
    assert run(cast("f32", "ui8"), np.float32([-3, 0.5, 1.5, 254.6, 1e9])).tolist() == [0, 0, 2, 255, 255]


def test_a_cast_may_say_that_its_unsigned_input_is_unsigned():
    text = cast("ui32", "f32").replace("cast %x", "cast %x {input_unsigned = true}")
    assert run(text, np.uint32([7])).tolist() == [7]


def test_f32_to_i64_is_exact_and_saturates():
    powers = np.float32(2) ** np.arange(-3, 66, dtype=np.float32)
    near = [powers, np.nextafter(powers, 0), np.nextafter(powers, np.inf), powers * 1.5, powers * 1.25]
    drawn = np.random.default_rng(0).random((20, 1), np.float32) * powers
    x = np.concatenate([*near, drawn.ravel()])
    x = np.concatenate([x, -x])
    assert run(cast("f32", "i64"), x).tolist() == [
        min(max(round(v), -(2**63)), 2**63 - 1) for v in x.tolist()
    ]
    assert run(cast("f32", "i64"), np.float32([-np.inf, np.inf])).tolist() == [-(2**63), 2**63 - 1]


def test_a_nan_stops_a_cast_to_i64_as_it_does_one_to_i32():
    with pytest.raises(tosa_mx.Error, match="meets a NaN"):
        run(cast("f32", "i64"), np.float32([np.nan, 3]))


@pytest.mark.parametrize("target", ["i32", "i64"])
def test_an_integer_from_f64_is_right_or_the_run_fails(target):
    limits = np.iinfo(DTYPES[target])
    found = run(cast("f64", target), np.float64([2**24 - 1, -2.5, 2.0**70, -np.inf]))
    assert found.tolist() == [2**24 - 1, -2, limits.max, limits.min]
    with pytest.raises(tosa_mx.Error, match="does not fit f32"), pytest.warns(tosa_mx.RoundingWarning):
        run(cast("f64", target), np.float64([2**24 + 1]))


def test_i64_to_float_rounds_once():
    x = np.int64([-(2**31), 2**31 - 1, 2**24 + 2**16 + 1])  # the last would tie in bf16 by way of f32
    assert run(cast("i64", "bf16"), x).astype(float).tolist() == [-(2**31), 2**31, 2**24 + 2**17]


@pytest.mark.parametrize(
    ("text", "inputs"),
    [
        (cast("i64", "f32"), [[1, 2**31]]),
        (cast("i64", "f16"), [[1, -(2**31) - 1]]),
        (cast("ui32", "f32"), [[1, 2**32 - 1]]),
        (cast("i64", "ui64"), [[1, -1]]),
        (binary("add", "i8"), [[1, 127], [1, 1]]),
        (binary("mul", "i16"), [[1, 256], [1, 128]]),
        (binary("sub", "ui64"), [[1, 1], [1, 2]]),
        (cast("ui8", "f32"), [[255, 256]]),
        (cast("ui32", "i64"), [[0, -1]]),
        (cast("f64", "ui32"), [[2**24 - 1, 2**24 + 2]]),
        (cast("f64", "ui64"), [[2**24 - 1, 2**24 + 2]]),
        (binary("mul", "ui16", "i32"), [[65535, 65535], [32768, 65535]]),
        (binary("mul", "ui32", "i64"), [[2**32 - 1, 2**32 - 1], [2**31, 2**32 - 1]]),
        (binary("maximum", "i32", "ui8"), [[1, 256], [1, 1]]),
    ],
)
def test_narrowing_fails_rather_than_wraps_even_after_a_conversion(text, inputs, tmp_path):
    models = [legalized(text)]
    for name in ("m.mlir", "m.tosa"):
        tosa_mx.save(models[0], tmp_path / name)
        models.append(tosa_mx.load(tmp_path / name))
    for model in models:
        with pytest.raises(tosa_mx.Error, match=r"(?s)at index \[1\].*(does not fit|must_fit)"):
            tosa_mx.run(model, list(map(np.int64, inputs)))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([const("k", 2**40, "1xi64"), "%y = tosa.cast %k : (<1xi64>) -> <1xf32>"], "constant 1099511627776"),
        ([const("y", 2**63, "1xui64")], "holds 9223372036854775808"),
        ([const("y", "[1.0, -1.0e39]", "2xf64")], "beyond the range of f32"),
        ([const("k", 1, "1xui8"), "%y = tosa.clz %k : (<1xui8>) -> <1xui8>"], "does not say"),
    ],
)
def test_what_would_lose_a_value_is_refused_and_not_advised(lines, message):
    model = tosa_mx.parse(function("", *lines))
    with pytest.raises(tosa_mx.Error, match=message):
        tosa_mx.legalize(model)
    assert errors(model) and not any(map(is_advised, errors(model)))


def test_f64_constants_round_and_the_largest_stays_the_largest():
    text = function("", const("y", "[0.1, -1.7976931348623157e308, 0x7FF0000000000000, -0.0]", "4xf64"))
    assert run(text).tobytes() == np.float32([0.1, np.finfo(np.float32).min, np.inf, -0.0]).tobytes()


def test_an_f64_input_still_takes_doubles():
    bounds = "min_val = -1.0e300 : f64, max_val = 0.5 : f64"
    text = function("%x: <2xf64>", f"%y = tosa.clamp %x {{{bounds}}} : (<2xf64>) -> <2xf64>")
    with pytest.warns(tosa_mx.RoundingWarning):
        assert run(text, np.float64([0.1, 3])).tolist() == [np.float32(0.1), 0.5]


@pytest.mark.parametrize("element", ["ui8", "ui16", "ui32"])
def test_unsigned_arithmetic_is_numpys(element):
    most = np.iinfo(DTYPES[element]).max
    a, b = (np.array(each, DTYPES[element]) for each in ([0, most, most, most // 2 + 1], [1, most, 3, 7]))
    for name, expected in {
        **{"add": a + b, "sub": a - b, "mul": a * b, "intdiv": a // b},
        **{"maximum": np.maximum(a, b), "bitwise_xor": a ^ b},
    }.items():
        assert run(binary(name, element), a, b).tolist() == expected.tolist(), name
    assert run(binary("greater", element, "i1"), a, b).tolist() == (a > b).tolist()


def test_a_float_that_only_ui64_holds_does_not_saturate_as_i64():
    assert run(cast("f32", "ui64"), np.float32([2**62])).tolist() == [2**62]
    with pytest.raises(tosa_mx.Error, match="does not fit i64"):
        run(cast("f32", "ui64"), np.float32([2**63]))


def test_an_unsigned_result_that_is_computed_must_fit():
    argmax = function("%x: <?xf32>", "%y = tosa.argmax %x {axis = 0 : i32} : (<?xf32>) -> <ui8>")
    a, b = np.full((2, 3, 4), 7, np.uint8), np.full((2, 4, 5), 9, np.uint8)
    assert run(argmax, np.arange(256.0)) == 255
    assert run(matmul("ui8", "ui8"), a, b).tolist() == (a @ b).tolist()
    for arguments in [(argmax, np.arange(257.0)), (matmul("ui8", "ui8"), a + 1, b)]:
        with pytest.raises(tosa_mx.Error, match="does not fit ui8"):
            run(*arguments)


def test_wrapping_is_marked_and_random_inputs_fit_the_unsigned_type(cli, tmp_path):
    (path := tmp_path / "m.mlir").write_text(binary("add", "ui8").replace("?", "64"))
    outcome = cli("run", path, "--legalize", "--random", "--save-inputs", tmp_path / "in.npz")
    assert "can move a result: one that is out of range wraps around" in outcome.err
    with np.load(tmp_path / "in.npz") as inputs:
        assert 0 <= inputs["a"].min() < inputs["a"].max() <= 255


def rescale(source, target, flags, zero_points):
    types = f"<4x{source}>, <1xi32>, <1xi8>, <1xi8>, <1xi8>"
    attributes = f"input_unsigned = {flags[0]}, output_unsigned = {flags[1]}, per_channel = false"
    return function(
        f"%x: <4x{source}>",
        *(const("m", 2**30, "1xi32"), const("s", 30, "1xi8")),
        *(const("i", zero_points[0], "1xi8"), const("o", zero_points[1], "1xi8")),
        f"%y = tosa.rescale %x, %m, %s, %i, %o {{{attributes}, rounding_mode = SINGLE_ROUND, scale32 = true}}"
        f" : ({types}) -> <4x{target}>",
    )


@pytest.mark.parametrize("unsigned", ["ui8", "!quant.uniform<u8:f32, 0.5:128>"])
def test_rescale_takes_and_gives_unsigned_numbers(unsigned):
    numbers, centred = [0, 100, 128, 255], [-128, -28, 0, 127]
    assert run(rescale(unsigned, "i8", ("true", "false"), (-128, 0)), np.uint8(numbers)).tolist() == centred
    assert run(rescale("i8", unsigned, ("false", "true"), (0, -128)), np.int8(centred)).tolist() == numbers
    with pytest.raises(tosa_mx.Error, match="set input_unsigned"):
        legalized(rescale(unsigned, "i8", ("false", "false"), (0, 0)))


@pytest.mark.parametrize(("storage", "expected"), [("i8<-127:127>", [-2, 5]), ("u8", [254, 5])])
def test_a_quantized_constant_is_its_stored_integers(storage, expected):
    type_ = f"<2x!quant.uniform<{storage}:f32, 0.125:3>>"
    line = f'%y = "tosa.const"() <{{values = dense<[-2, 5]> : <2xi8>}}> : () -> {type_}'
    assert run(function("", line)).tolist() == expected


@pytest.mark.parametrize("element", ["i1", "i8", "i16"])
def test_narrow_arithmetic_is_numpys(element):
    a, b = (np.array(each).astype(DTYPES[element]) for each in ([0, 0, -9, 11], [0, 5, 0, -11]))
    for name, expected in {
        "add": a + b,
        "mul": a * b,
        "minimum": np.minimum(a, b),
        "bitwise_or": a | b,
    }.items():
        assert run(binary(name, element), a, b).tolist() == expected.tolist(), name
    for name, test in {"equal": operator.eq, "greater": operator.gt, "greater_equal": operator.ge}.items():
        assert run(binary(name, element, "i1"), a, b).tolist() == test(a, b).tolist(), name


@pytest.mark.parametrize(
    ("operation", "element", "result", "expected"),
    [
        ("bitwise_not %x", "i1", "2x3xi1", np.invert),
        ("abs %x", "i8", "2x3xi8", np.abs),
        ("reduce_sum %x {axis = 1 : i32}", "i16", "2x1xi16", lambda x: x.sum(1, keepdims=True)),
        ("reduce_min %x {axis = 0 : i32}", "i1", "1x3xi1", lambda x: x.min(0, keepdims=True)),
        ("argmax %x {axis = 1 : i32}", "i32", "2xi32", lambda x: x.argmax(1)),
        ("argmax %x {axis = 0 : i32}", "ui8", "3xi32", lambda x: x.argmax(0)),
        ("clamp %x {min_val = -2 : i64, max_val = 4 : i64}", "i64", "2x3xi64", lambda x: x.clip(-2, 4)),
    ],
)
def test_operators_of_one_integer_operand(operation, element, result, expected):
    x = np.array([[0, -7, 3], [9, 1, -1]]).astype(DTYPES[element])
    text = function(f"%x: <2x3x{element}>", f"%y = tosa.{operation} : (<2x3x{element}>) -> <{result}>")
    assert run(text, x).tolist() == expected(x).tolist()


@pytest.mark.parametrize("index", ["i8", "i32"])
def test_gather_of_i64_keeps_every_bit(index):
    types = f"<1x3x1xi64>, <1x2x{index}>"
    text = function(
        f"%v: <1x3x1xi64>, %i: <1x2x{index}>", f"%y = tosa.gather %v, %i : ({types}) -> <1x2x1xi64>"
    )
    values = np.int64([[[2**62 + 1], [5], [-(2**40)]]])
    assert run(text, values, np.int8([[2, 0]])).ravel().tolist() == [-(2**40), 2**62 + 1]


def matmul(element, result, zero_point=0, depth=4):
    a, b, zero = f"<2x3x{depth}x{element}>", f"<2x{depth}x5x{element}>", f"<1x{element}>"
    line = f"%y = tosa.matmul %a, %b, %z, %z : ({a}, {b}, {zero}, {zero}) -> <2x3x5x{result}>"
    return function(f"%a: {a}, %b: {b}", const("z", zero_point, f"1x{element}"), line)


def test_integer_matmul():
    a, b = (np.random.default_rng(0).integers(-(2**29), 2**29, size) for size in [(2, 3, 4), (2, 4, 5)])
    assert run(matmul("i64", "i64"), a, b).tolist() == (a @ b).tolist()
    assert run(matmul("i32", "i32"), a >> 20, b >> 20).tolist() == ((a >> 20) @ (b >> 20)).tolist()
    with pytest.raises(tosa_mx.Error, match="does not fit i32"):
        run(matmul("i32", "i32"), a, b)
    assert errors(tosa_mx.legalize(tosa_mx.parse(matmul("i32", "i32", zero_point=1))))


@pytest.mark.parametrize("number", [-(2**15), -1, 2**15 - 1])
def test_a_long_integer_matmul_of_extreme_bytes(number):
    a, b = (np.full(size, number, np.int16) for size in [(2, 3, 70_000), (2, 70_000, 5)])
    assert (run(matmul("i16", "i64", depth=70_000), a, b) == 70_000 * number**2).all()


def test_an_i64_matmul_reaches_the_ends_of_its_range_and_never_wraps():
    text, b = matmul("i64", "i64", depth=1), np.ones((2, 1, 5), np.int64)
    a = np.resize(np.int64([-(2**63), 2**63 - 1, -1]), (2, 3, 1))
    assert run(text, a, b).tolist() == (a @ b).tolist()
    with pytest.raises(tosa_mx.Error, match="does not fit i64"):
        run(text, a, b * 4)


@pytest.mark.parametrize(("element", "result"), [("i8", "i16"), ("i16", "i16"), ("bf16", "bf16")])
def test_matmul_to_a_narrow_type(element, result):
    a, b = (np.random.default_rng(0).integers(-90, 90, size) for size in [(2, 3, 4), (2, 4, 5)])
    found = run(matmul(element, result, "0.0" if element == "bf16" else 0), a, b)
    assert found.tobytes() == (a @ b).astype(DTYPES[result]).tobytes()
