"""Arrays that are not exactly what the model wants: each is converted rightly, or refused. Never misread."""

import re

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.tensor_cases import bits, packed, random_tensor, read_x, type_of
from tosa_mx import BlockScaled, RoundingWarning
from tosa_mx.formats import MX, MXINT8
from tosa_mx.ir.types import TensorType
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import Wanted, fit_inputs, read_npz, write_npz

pytestmark = pytest.mark.filterwarnings("error")


def fit_x(shape, name, x, **others):
    return fit_inputs({"x": x, **others}, [Wanted(("x",), type_of(shape, name))])[0]


@pytest.fixture(params=["memory", "file"])
def fit(request, save):
    if request.param == "memory":
        return fit_x
    return lambda shape, name, x, **others: read_x(save(x=x, **others), shape, name)


@pytest.mark.parametrize(
    ("x", "name", "expected"),
    [
        (np.float64([0.5, -np.inf]), "f32", [0.5, -np.inf]),
        (np.float32([1, -0.0, np.nan]), "bf16", [0x3F80, 0x8000, 0x7FC0]),
        (np.float16([1, -6]), "f4E2M1FN", [0x2, 0xF]),
        (np.float32([1, -2]), "mxint8", [0x40, 0x80]),
        (np.int8([64, -128]), "mxint8", [0x40, 0x80]),
        (np.float32([1, 2.0**-127]), "f8E8M0FNU", [127, 0]),
        (np.array([1, -2], ml_dtypes.bfloat16), "f32", [1, -2]),
        (np.array([1, -2], ml_dtypes.bfloat16), "f8E4M3FN", [0x38, 0xC0]),
        (np.array([1, -2], ml_dtypes.float8_e5m2), "f8E4M3FN", [0x38, 0xC0]),
        (np.int64([1, -2]), "bf16", [0x3F80, 0xC000]),
        (np.int64([-128, 127]), "i8", [-128, 127]),
        (np.int64([-(2**63), 2**62]), "f32", [-(2.0**63), 2.0**62]),
        (np.uint8([0, 255]), "f32", [0, 255]),
        (np.int8([-8, 7, -1]), "i4", [8, 7, 15]),
        (np.uint8([8, 7, 15]), "i4", [8, 7, 15]),
        (np.float32([3, -4]), "i32", [3, -4]),
        (np.int64([0, 1]), "i1", [False, True]),
        (np.array([False, True]), "f16", [0, 1]),
        (np.float64(2), "f16", 2),
        (np.zeros((0, 2)), "i8", []),
    ],
)
def test_numbers_that_fit_are_taken_silently(fit, x, name, expected):
    tensor = fit(x.shape, name, x)
    assert (tensor.data.tolist(), tensor.data.dtype, tensor.shape) == (
        expected,
        tensor.format.storage,
        x.shape,
    )


@pytest.mark.parametrize(
    ("x", "name", "expected"),
    [
        (np.float64([1 + 2**-24 + 2**-50]), "f32", 1 + 2**-23),
        (np.float64([1 + 2**-8 + 2**-40]), "bf16", 0x3F81),  # through f32 it would tie, and go down
        (np.float64([-431.99999999999994]), "f8E4M3FN", 0xFD),  # -416; ml_dtypes 0.5.3 gives -448
        (np.float64([0.25 + 2**-40]), "f4E2M1FN", 0x1),
        (np.int64([2**60 + 1]), "f32", 2.0**60),
        (np.int64([2**63 - 1]), "f32", 2.0**63),
        (np.int64([2**60 + 2**36 + 1]), "f32", 2.0**60 + 2.0**37),
        (np.int32([16842753]), "bf16", 0x4B81),
        (np.float64([2.5]), "i8", 2),
    ],
)
def test_other_numbers_are_rounded_once_with_a_warning(fit, x, name, expected):
    with pytest.warns(RoundingWarning, match=f"1 in 'x' to {name}"):
        assert fit((1,), name, x).data.tolist() == [expected]


def test_there_is_one_warning_for_all_inputs():
    wanted = [Wanted((name,), type_of(None, "f32")) for name in "abc"]
    with pytest.warns(RoundingWarning, match="2 in 'a' to f32, 300000 in 'c' to f32") as caught:
        fit_inputs({"a": [0.1, 0.2], "b": 0.5, "c": np.full(300_000, 0.1)}, wanted)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("x", "name", "as_numbers", "as_codes"),
    [
        (np.int16([1, 2, 3]), "bf16", [0x3F80, 0x4000, 0x4040], [1, 2, 3]),
        (np.int16([0x3F80, -0x4080]), "bf16", [0x467E, 0xC681], [0x3F80, 0xBF80]),
        (np.int8([0x38, -0x48]), "f8E4M3FN", [0x66, 0xE9], [0x38, 0xB8]),
        (np.int8([1, 2, 4]), "f4E2M1FN", [2, 4, 6], [1, 2, 4]),
        (np.int8([1, 2]), "f8E8M0FNU", [127, 128], [1, 2]),
        (np.int64([1, 2]), "bf16", [0x3F80, 0x4000], [1, 2]),
        (np.int32([1, 2]), "f8E5M2", [0x3C, 0x40], [1, 2]),
        (np.uint16([0x3C00, 0]), "f16", [15360, 0], [1, 0]),
        (np.int16([0x3C00, -0x4000]), "f16", [15360, -16384], [1, -2]),
        (np.uint32([0x3F800000]), "f32", [0x3F800000], [1]),
        (np.int32([0x3F800000]), "f32", [0x3F800000], [1]),
    ],
)
def test_integers_that_could_be_either_are_refused_with_the_lines_that_settle_it(
    fit, x, name, as_numbers, as_codes
):
    with pytest.raises(UsageError, match=f"is {x.dtype}, which could be {name} codes or numbers") as caught:
        fit(x.shape, name, x)
    lines = re.findall(r"x\.\w+\(np\.\w+\)", str(caught.value))
    assert [fit(x.shape, name, eval(line)).data.tolist() for line in lines] == [as_numbers, as_codes]


def test_integers_that_leave_no_doubt_are_taken(fit):
    assert fit((2,), "bf16", np.int16([0, 0])).data.tolist() == [0, 0]
    assert fit((2,), "f16", np.int16([-2048, 2048])).data.tolist() == [-2048, 2048]
    assert fit((2,), "f32", np.int32([-3, 2**24])).data.tolist() == [-3, 2**24]
    assert fit((2,), "f4E2M1FN", np.uint8([0xF2]).view(np.int8)).data.tolist() == [0x2, 0xF]
    with pytest.raises(UsageError, match="codes or numbers"):  # The code 0 is 2^-127.
        fit((1,), "f8E8M0FNU", np.int8([0]))


CODES, SCALES = np.zeros((2, 32), np.uint8), np.full((2, 1), 127, np.uint8)


@pytest.mark.parametrize(
    ("shape", "name", "arrays", "message"),
    [
        ((2,), "f4E2M1FN", [np.uint8([1, 0x12])], "expected f4E2M1FN codes up to 0x0f, found 0x12 at [1]"),
        ((), "f6E2M3FN", [np.uint8(0x40)], "found 0x40 at []"),
        ((1,), "f4E2M1FN", [np.uint8([0x12]).view(ml_dtypes.float4_e2m1fn)], "stray high bits"),
        ((1,), "i4", [np.uint8([16])], "stray high bits"),
        ((3,), "f4E2M1FN", [np.uint8([0x21, 0x13])], "stray bits in the padding"),
        ((None,), "f4E2M1FN", [np.uint8([0xF2])], "may be packed, but the shape fits either way"),
        ((2,), "i8", [np.int32([0, 128])], "expected i8, from -128 to 127, found 128 at [1]"),
        ((1,), "i8", [np.uint8([200])], "view them as int8"),
        ((1,), "i4", [np.int8([8])], "from -8 to 7, found 8"),
        ((1,), "i48", [np.int64([2**47])], "out of range"),
        ((1,), "i64", [np.uint64([2**63])], "out of range"),
        ((1,), "i64", [np.float64([2.0**63])], "out of range"),
        ((2,), "i32", [np.float32([0, np.nan])], "found nan at [1]"),
        ((1,), "i1", [np.int64([2])], "from 0 to 1"),
        ((1,), "f4E2M1FN", [np.float32([np.nan])], "which f4E2M1FN does not have"),
        ((1,), "f4E2M1FN", [np.int64([2])], "could be f4E2M1FN codes or numbers"),
        ((1,), "bf16", [np.zeros(1, "V1")], "codes of an unknown type"),
        ((1,), "i8", [np.zeros(1, "V1")], "codes of an unknown type"),
        ((1,), "f32", [np.complex64([1])], "expected real numbers"),
        ((1,), "f32", [np.array(["1"])], "expected real numbers"),
        ((1,), "bf16", [np.zeros(1, "u1,u1")], "expected real numbers"),
        ((2, 3), "f32", [np.zeros((3, 2))], "expected tensor<2x3xf32>, found float64 of shape [3, 2]"),
        ((), "f32", [np.zeros(1)], "wrong shape"),
        ((4,), "f4E2M1FN", [np.zeros(2, np.float32)], "wrong shape"),
        ((4,), "f4E2M1FN", [np.zeros(2, ml_dtypes.float4_e2m1fn)], "wrong shape"),
        ((2, 32), "mx:f4E2M1FN", [CODES], "'x_scale' is missing: expected the scales of"),
        ((2, 32), "mx:f4E2M1FN", [CODES, SCALES.T], "'x_scale' has the wrong shape: expected [2, 1]"),
        ((2, 32), "mx:f4E2M1FN", [CODES, np.full((2, 1), 128)], "could be f8E8M0FNU codes or numbers"),
        ((2, 32), "mx:f8E5M2", [CODES.astype(int), SCALES], "could be f8E5M2 codes or numbers"),
        ((2, 32), "mx:f8E4M3FN", [CODES.view(ml_dtypes.float8_e5m2), SCALES], "holds f8E5M2 codes"),
        (
            (None,),
            "mx:f8E5M2",
            [np.zeros(33, "u1"), np.uint8([1])],
            "multiple of 32; found uint8 of shape [33]",
        ),
        ((2, 32), "f32", [CODES, SCALES], "is block-scaled, with scales in 'x_scale'"),
        ((2, 32), "f8E5M2", [CODES, SCALES], "is block-scaled, with scales in 'x_scale'"),
    ],
)
def test_what_does_not_fit_is_refused(fit, shape, name, arrays, message):
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        fit(shape, name, **dict(zip(["x", "x_scale"], arrays, strict=False)))
    assert "tensor 'x" in str(caught.value)


def test_the_first_fp4_element_is_the_low_nibble(fit):
    assert fit((2,), "f4E2M1FN", np.uint8([0xF2])).data.tolist() == [0x2, 0xF]  # 1, -6


def test_four_fp6_elements_take_three_bytes(fit):
    assert fit((4,), "f6E2M3FN", np.uint8([0x08, 0x1F, 0x7C])).data.tolist() == [0x08, 0x3C, 0x01, 0x1F]


@given(st.sampled_from(["f4E2M1FN", "f6E3M2FN"]), st.integers(1, 3), st.integers(4, 13))
def test_rows_of_any_length_may_be_packed_apart_or_together(name, rows, length):
    tensor = random_tensor(name, (rows, length))
    for codes in (tensor.data, tensor.data.ravel()):
        assert bits(fit_x(tensor.shape, name, packed(codes, tensor.format.bits))) == bits(tensor)


@pytest.mark.parametrize("shape", [(None, None), None])
@pytest.mark.parametrize("name", ["mx:f4E2M1FN", "mx:f6E2M3FN"])
def test_the_scales_tell_packed_from_unpacked(fit, shape, name):
    tensor = random_tensor(name, (2, 128))
    for x in (tensor.data, packed(tensor.data, tensor.format.bits)):
        assert bits(fit(shape, name, x, x_scale=tensor.scales)) == bits(tensor)
        assert fit(shape, name, x * 0, x_scale=tensor.scales).shape == (2, 128)


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [("f8E4M3FN", "f8E5M2"), ("f8E4M3FN", "i8"), ("mx:f4E2M1FN", "mx:f6E2M3FN"), ("mx:f8E5M2", "mx:mxint8")],
)
def test_a_recorded_type_stops_codes_being_read_as_another(tmp_path, saved, wanted):
    write_npz(tmp_path / "x.npz", {"x": random_tensor(saved)})
    with pytest.raises(UsageError, match=f"holds {saved.removeprefix('mx:')} codes; expected"):
        read_x(tmp_path / "x.npz", (3, 64), wanted)


def test_recorded_codes_are_numbers_to_a_native_float(save):
    path = save(x=np.uint16([0x3F80]), __type__x="tensor<1xbf16>")
    assert read_x(path, (1,), "f32").data.tolist() == [1]


def test_an_array_that_was_replaced_outranks_its_old_record(save):
    path = save(x=np.float32([1, 2]), __type__x="tensor<1xbf16>")
    assert read_x(path, (None,), "bf16").data.tolist() == [0x3F80, 0x4000]


def test_values_and_scales_may_feed_two_plain_inputs(tmp_path):
    tensor = random_tensor("mx:f4E2M1FN")
    write_npz(tmp_path / "x.npz", {"x": tensor})
    wanted = [
        Wanted(("x",), type_of((3, 64), "f4E2M1FN")),
        Wanted(("x_scale",), type_of((3, 2), "f8E8M0FNU")),
    ]
    values, scales = read_npz(tmp_path / "x.npz", wanted)
    assert np.array_equal(values.data, tensor.data) and np.array_equal(scales.data, tensor.scales)


def test_names_are_tried_in_order(save):
    wanted = [Wanted(("x", "arg0", "arr_0"), type_of((), "i8"))]
    assert read_npz(save(arr_0=3, arg0=2, x=1), wanted)[0].data == 1
    assert read_npz(save(arr_0=3, arg0=2, unused=np.array(["text"])), wanted)[0].data == 2
    with pytest.raises(UsageError, match="expected tensor<i8>, named 'x' or 'arg0' or 'arr_0'; found 'y'"):
        read_npz(save(y=1), wanted)


def test_one_array_cannot_feed_two_inputs():
    swapped = [Wanted(("arg1", "arg0"), type_of((), "i8")), Wanted(("b", "arg1"), type_of((), "i8"))]
    with pytest.raises(UsageError, match="'arg1' would feed two inputs"):
        fit_inputs({"arg0": 0, "arg1": 1}, swapped)
    clash = [Wanted(("x",), type_of(None, "mx:mxint8")), Wanted(("x_scale",), type_of(None, "f8E8M0FNU"))]
    with pytest.raises(UsageError, match="'x_scale' would feed two inputs"):
        fit_inputs({"x": CODES, "x_scale": SCALES}, clash)


SPOILT = BlockScaled(CODES.copy(), SCALES, "f4E2M1FN")
SPOILT.values[...] += 16


def test_python_values():
    given = np.float32([1, 2])
    assert np.shares_memory(fit_x((2,), "f32", given).data, given)
    assert fit_x((2,), "f32", given.astype(">f4")).data.tolist() == [1, 2]
    assert fit_x((2,), "f32", given.astype(ml_dtypes.float8_e4m3fnuz)).data.tolist() == [1, 2]
    assert fit_x((2,), "f8E5M2", given.astype(ml_dtypes.float8_e4m3fn)).data.tolist() == [0x3C, 0x40]
    assert fit_x((2,), "bf16", [1.0, 2.0]).data.tolist() == [0x3F80, 0x4000]
    assert (
        fit_x((2, 32), "mx:f4E2M1FN", BlockScaled(CODES, SCALES, "f4E2M1FN")).scales.tolist() == [[127]] * 2
    )


@pytest.mark.parametrize(
    ("name", "x", "message"),
    [
        ("f32", [[1], [2, 3]], "cannot be read as an array"),
        ("f32", None, "expected real numbers"),
        ("i64", [2**70], "expected real numbers"),
        ("f32", BlockScaled(CODES, SCALES, "f4E2M1FN"), "is block-scaled"),
        ("mx:f8E5M2", BlockScaled(CODES, SCALES, "f4E2M1FN"), "holds f4E2M1FN codes"),
        ("mx:f4E2M1FN", SPOILT, "0x10"),
    ],
)
def test_python_values_that_are_refused(name, x, message):
    with pytest.raises(UsageError, match=f"tensor 'x'.*{message}"):
        fit_x(None, name, x)


def test_arrays_that_no_input_needs_are_ignored(fit):
    assert fit((), "f32", np.float32(2), note="from Tuesday", other=None).data == 2


def test_what_np_load_returns_is_read_like_its_file(tmp_path):
    write_npz(tmp_path / "x.npz", {"x": fit_x((2,), "bf16", np.float32([1, -2]))})
    with np.load(tmp_path / "x.npz") as loaded:
        (tensor,) = fit_inputs(loaded, [Wanted(("x",), type_of((2,), "f32"))])
    assert tensor.data.tolist() == [1, -2]
    with pytest.raises(UsageError, match="format version 3"):
        fit_x((), "f32", 1.0, __format_version__=3)


@pytest.mark.parametrize("dtype", [object, ml_dtypes.float8_e5m2])
def test_an_array_that_np_load_refuses(save, dtype):
    with (
        np.load(save(x=np.ones(2, dtype))) as loaded,
        pytest.raises(UsageError, match="'x' cannot be loaded"),
    ):
        fit_inputs(loaded, [Wanted(("x",), type_of((2,), "f32"))])


def test_void_is_refused_as_the_one_type_that_numpy_does_not_save_so(save):
    with pytest.raises(UsageError, match=r"is void, .* give x.view\(np.uint8\)"):
        read_x(save(x=np.ones(2, ml_dtypes.float8_e4m3fn)), (2,), "f8E5M2")


def test_scales_given_as_numbers():
    wanted, codes = [Wanted(("x",), TensorType((32,), MX[MXINT8]))], np.zeros(32, np.uint8)
    assert fit_inputs({"x": codes, "x_scale": [4.0]}, wanted)[0].scales.tolist() == [129]
    with pytest.raises(UsageError, match=r"'x_scale' holds 3\.0 .* every scale is a power of two"):
        fit_inputs({"x": codes, "x_scale": [3.0]}, wanted)
    with pytest.raises(UsageError, match=r"'x_scale' holds -2.0 at \[0\]"):
        fit_inputs({"x": codes, "x_scale": [-2.0]}, wanted)


def test_a_recorded_type_may_say_mxi8(fit):
    assert fit((1,), "f32", np.uint8([0x40]), __type__x="tensor<1xmxi8>").data.tolist() == [1]


def test_every_missing_input_is_named():
    wanted = [Wanted((f"input{n}",), type_of((32,), "mx:mxint8" if n == 7 else "f32")) for n in range(40)]
    with pytest.raises(UsageError) as caught:
        fit_inputs({"input1": np.zeros(32)}, wanted)
    assert all(f"'input{n}'" in str(caught.value) for n in [*range(40), "7_scale"])
    assert "'input1' (" not in str(caught.value)


@pytest.mark.parametrize(("name", "dtype"), [("i1", bool), ("i1", np.uint8), ("i1", np.int8), ("i8", bool)])
def test_any_boolean_byte_but_zero_is_true(fit, name, dtype):
    given = np.uint8([0, 1, 2, 128, 255]).view(dtype)
    assert fit((5,), name, given).data.tobytes() == bytes([0, 1, 1, 1, 1])


def test_values_that_have_lost_their_scales_are_not_read_as_numbers(fit):
    ones = np.full(32, 0x38, np.uint8)
    record = {"__type__x": str(TensorType((32,), MX[type_of((), "f8E4M3FN").element]))}
    with pytest.raises(UsageError, match="scale"):
        fit((32,), "f32", ones, **record)
    # A model that takes the codes themselves is responsible for scaling them.
    assert fit_x((32,), "f8E4M3FN", ones, **record).data.tolist() == ones.tolist()
