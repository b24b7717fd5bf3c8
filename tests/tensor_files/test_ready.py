"""Arrays of just the wanted types skip the rules of fitting, and nothing else does."""

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.one_operator import model_text, run_operator, typed
from support.seeded_cases import DTYPES
from tosa_mx.tensor_files import ReadyInputs, fit_inputs, wanted_inputs

OTHER_DTYPES = [np.uint8, np.uint16, np.float64, ">f4", "V1", ml_dtypes.float8_e4m3fnuz]
UNTIDY = np.uint8([0, 1, 2, 128, 254]).view(bool)
TRUTH = [0, 1, 1, 1, 1]


def identity(type_):
    return tosa_mx.parse(model_text("identity", [(type_, None)], [type_])).functions[0]


@pytest.mark.parametrize("element", [name for name in DTYPES if name != "mxint8"])
def test_whatever_is_taken_is_what_fitting_gives(element):
    function, taken = identity(f"256x{element}"), 0
    for dtype in map(np.dtype, [*DTYPES.values(), *OTHER_DTYPES]):
        array = np.frombuffer(np.random.default_rng(0).bytes(256 * dtype.itemsize), dtype)
        if ready := ReadyInputs(function).take([array], 1 << 20):
            (fitted,) = fit_inputs([array], wanted_inputs(function))
            assert (ready[0].type, ready[0].data.dtype) == (fitted.type, fitted.data.dtype)
            assert ready[0].data.tobytes() == fitted.data.tobytes()
            taken += 1
    # These types have patterns of bits that are not elements, which fitting refuses.
    assert bool(taken) == (not element.startswith(("i4", "f4", "f6")))


def test_anything_more_or_different_is_left_to_fitting():
    ready, x = ReadyInputs(identity("4xf32")), np.zeros(4, np.float32)
    assert ready.take({"x0": x}, 16)
    assert ready.take([x], 15) is None
    for given in ({"x0": x, "x0_scale": x}, {"y": x}, [x[:3]], [x[None]], [np.ma.array(x)], [x, x], x, None):
        assert ready.take(given, 16) is None


@pytest.mark.parametrize("to", ["i8", "i16", "i32", "i64", "f32"])
def test_a_cast_takes_any_byte_but_zero_as_true(to):
    (result,) = run_operator("cast", [typed(np.tile(UNTIDY, 40), "i1")], [f"200x{to}"])
    assert result.tolist() == TRUTH * 40


def test_a_result_holds_only_zeros_and_ones():
    untidy, false = typed(UNTIDY, "i1"), typed(np.zeros(5, bool), "i1")
    (moved,) = run_operator("reverse", [untidy], ["5xi1"], "axis = 0 : i32")
    assert moved.view(np.uint8).tolist() == TRUTH[::-1]
    (chosen,) = run_operator("select", [untidy, untidy, false], ["5xi1"])
    assert chosen.view(np.uint8).tolist() == TRUTH


def test_an_input_that_is_returned_or_saved_holds_only_zeros_and_ones(tmp_path):
    cast = "cast", [typed(UNTIDY, "i1")], ["5xi8"]
    _, kept, _ = run_operator(*cast, keep_intermediates=True)
    assert kept.view(np.uint8).tolist() == TRUTH
    run_operator(*cast, random=True, save_inputs=tmp_path / "inputs.npz")
    with np.load(tmp_path / "inputs.npz") as saved:
        assert saved["x0"].view(np.uint8).tolist() == TRUTH
