"""A number beyond the range of its type is refused in an input, unless allowed, and fails as a result."""

import json

import numpy as np
import pytest

import tosa_mx
from support.tensor_cases import type_of
from tosa_mx import RoundingWarning
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import ArmFolder, Wanted, fit_inputs, read_given_inputs

LIMIT = 1 << 24


@pytest.fixture(params=["memory", "common file", "own file", "Arm's folder"])
def read(request, save, tmp_path):
    def call(x, name, **keywords):
        wanted = [Wanted(("x",), type_of(x.shape, name))]
        if request.param == "memory":
            return fit_inputs([x], wanted, **keywords)[0].data
        if request.param == "common file":
            return read_given_inputs(wanted, {}, save(x=x), LIMIT, may_lack_some=False, **keywords)[0].data
        np.save(path := tmp_path / "x.npy", x)
        if request.param == "own file":
            return read_given_inputs(wanted, {0: path}, None, LIMIT, may_lack_some=False, **keywords)[0].data
        description = tmp_path / "desc.json"
        description.write_text(json.dumps({"tosa_file": "x.npy", "ifm_name": ["x"], "ifm_file": ["x.npy"]}))
        return ArmFolder(description, None).read_inputs(wanted, LIMIT, **keywords)[0].data

    return call


# The type; a number that merely rounds, and its result; one that overflows, and its result if allowed.
EDGES = [
    ("f16", 65519.9, 65504, 65520, np.inf),
    ("f16", -65519.9, -65504, -1e5, -np.inf),
    ("f32", 2.0**128 - 2.0**103 - 2.0**80, 2.0**128 - 2.0**104, 1e300, np.inf),
    ("bf16", 3.39e38, 0x7F7F, 3.4e38, 0x7F80),
    ("f8E4M3FN", 464, 0x7E, 464.1, 0x7F),
    ("f8E4M3FN", 464, 0x7E, np.inf, 0x7F),
    ("f8E5M2", 61439, 0x7B, 61440, 0x7C),
    ("f6E2M3FN", 7.74, 0x1F, 7.75, 0x1F),
    ("f6E3M2FN", 29.9, 0x1F, 30, 0x1F),
    ("f4E2M1FN", -6.99, 0xF, -7, 0xF),
    ("mxint8", 127.4 / 64, 0x7F, 127.5 / 64, 0x7F),
    ("mxint8", -128.5 / 64, 0x80, -128.6 / 64, 0x80),
]


@pytest.mark.parametrize(("name", "inside", "rounded", "outside", "allowed"), EDGES)
def test_overflow_starts_where_rounding_ends(read, name, inside, rounded, outside, allowed):
    with pytest.warns(RoundingWarning):
        assert read(np.float64([inside]), name).tolist() == [rounded]
    with pytest.raises(UsageError, match=rf"'x' holds .* at \[0\], .* in {name}; pass --allow-overflow"):
        read(np.float64([outside]), name)
    with pytest.warns(RoundingWarning):
        assert read(np.float64([outside]), name, allow_overflow=True).tolist() == [allowed]


@pytest.mark.parametrize(("scale", "allowed"), [(0.0, 0), (2.0**-128, 0), (2.0**128, 255), (np.inf, 255)])
def test_a_scale_has_two_ends(read, scale, allowed):
    with pytest.raises(UsageError, match="--allow-overflow"):
        read(np.float64([scale]), "f8E8M0FNU")
    with pytest.warns(RoundingWarning):
        assert read(np.float64([scale]), "f8E8M0FNU", allow_overflow=True).tolist() == [allowed]


def test_the_first_overflow_is_located_in_a_large_array_of_integers(read):
    x = np.zeros((3, 100_000), np.int32)
    x[2, 7] = 100_000
    with pytest.raises(UsageError, match=r"holds 100000 at \[2, 7\], which would become inf in f16"):
        read(x, "f16")


def test_infinity_and_nan_that_are_given_are_no_overflow(read):
    with pytest.warns(RoundingWarning, match="1 in 'x'"):
        found = read(np.float32([-np.inf, np.nan, 1e-30]), "f16")
    np.testing.assert_array_equal(found, [-np.inf, np.nan, 0])


def identity(tmp_path, name):
    type_, path = f"tensor<2x{name}>", tmp_path / "model.mlir"
    path.write_text(f"""func.func @main(%x: {type_}) -> {type_} {{
      %y = tosa.identity %x : ({type_}) -> {type_}
      return %y : {type_}
    }}""")
    return path


def test_run_writes_nothing_for_an_input_that_overflows(cli, save, tmp_path):
    result = cli("run", identity(tmp_path, "f16"), save(x=np.float32([1, 1e5])), "-o", tmp_path / "out.npz")
    assert result.status == 2 and "would become inf in f16" in result.err
    assert not (tmp_path / "out.npz").exists()


@pytest.mark.parametrize(
    ("name", "right", "wrong"), [("f16", np.inf, 1e5), ("f16", 2, 1e30), ("f8E4M3FN", np.nan, 500)]
)
def test_a_result_that_overflows_fails_even_if_it_would_round_to_the_right_one(
    cli, save, tmp_path, name, right, wrong
):
    model, inputs, results = identity(tmp_path, name), save(x=np.float32([1, right])), tmp_path / "out.npz"
    np.savez(results, out0=np.float32([1, right]))
    assert cli("compare", model, results, "--inputs", inputs).status == 0
    np.savez(results, out0=np.float32([1, wrong]))
    result = cli("compare", model, results, "--inputs", inputs)
    assert result.status == 1 and "'out0' holds" in result.out + result.err
    assert "--allow-overflow" not in result.out + result.err


def test_a_function_that_overflows_fails_verify():
    report = tosa_mx.verify(lambda x: np.full(x.shape, 1e5, np.float32), "f32-to-f16")
    assert not report and "would become inf in f16" in str(report) and "allow" not in str(report)
