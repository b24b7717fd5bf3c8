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


def test_an_allowed_overflow_is_not_called_rounding(cli, save, tmp_path):
    inputs = save(x=np.float32([1, 1e5]))
    result = cli("run", identity(tmp_path, "f16"), inputs, "-o", tmp_path / "out.npz", "--allow-overflow")
    assert result.status == 0 and "1 value beyond the range of f16" in result.err
    assert "rounded" not in result.err


@pytest.mark.parametrize("name", ["f16", "f8E4M3FN", "i8"])
def test_an_input_may_not_vanish_whole(cli, save, tmp_path, name):
    command = ["run", identity(tmp_path, name), save(x=np.float32([1e-10, -1e-10])), "-o", tmp_path / "o.npz"]
    result = cli(*command)
    assert result.status == 2 and "would become all zeros" in result.err
    assert cli(*command, "--allow-overflow").status == 0
    for x in ([1e-10, 1], [0, -0.0]):
        save(x=np.float32(x))
        assert cli(*command).status == 0


@pytest.mark.parametrize("to", ["f16", "f4E2M1FN", "mxint8"])
def test_a_converted_tensor_may_not_vanish_whole(cli, save, tmp_path, to):
    command = [
        "convert",
        save(x=np.full(32, -1e-60), zeros=np.zeros(32)),
        "-o",
        tmp_path / "o.npz",
        "--to",
        to,
    ]
    result = cli(*command)
    assert result.status == 2 and "'x' would become all zeros" in result.err
    assert not (tmp_path / "o.npz").exists()
    assert cli(*command, "--allow-overflow").status == cli(*command, "--keep", "x").status == 0


@pytest.mark.parametrize(
    ("name", "small", "plausible"),
    [
        ("bf16", np.uint16([1, 255]), np.uint16([1, 0x3F80])),
        ("f8E4M3FN", np.uint8([1, 7]), np.uint8([1, 0x38])),
        ("f8E5M2", np.uint8([0, 3]), np.uint8([0, 0])),
    ],
)
def test_untyped_codes_that_look_like_numbers_are_refused(cli, save, tmp_path, name, small, plausible):
    command = ["run", identity(tmp_path, name), save(x=small), "-o", tmp_path / "o.npz"]
    result = cli(*command)
    assert result.status == 2 and f'__type__x="tensor<2x{name}>"' in result.err
    for arrays in ({"x": plausible}, {"x": small, "__type__x": f"tensor<2x{name}>"}):
        save(**arrays)
        assert cli(*command).status == 0
        assert np.load(tmp_path / "o.npz")["out0"].tolist() == arrays["x"].tolist()
    # A device's result is judged as it is.
    np.savez(tmp_path / "results.npz", out0=small)
    assert cli("compare", command[1], tmp_path / "results.npz", "--inputs", command[2]).status == 0


def test_untyped_scales_that_look_like_numbers_are_refused():
    wanted = [Wanted(("x",), type_of((32,), "mx:f4E2M1FN"), is_model_input=True)]
    given = {"x": np.ones(32, np.uint8), "x_scale": np.uint8([1])}
    with pytest.raises(UsageError, match=r"x_scale\.astype"):
        fit_inputs(given, wanted)
    assert fit_inputs(given | {"__type__x_scale": "tensor<1xf8E8M0FNU>"}, wanted)[0].scales.tolist() == [1]
