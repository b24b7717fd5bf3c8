"""`generate --inputs`."""

import json

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.field_converters import Encoder
from support.outside import ROOT
from support.suites import arrays, cases, names, perfect_results
from tosa_mx.support.limits import MAX_HEX_BYTES
from tosa_mx.vectors.suite import own_data, own_tensors

WEIGHTS = ROOT / "examples/weights.npz"
X = np.random.default_rng(0).standard_normal((3, 64), np.float32)


@pytest.fixture
def generate(cli, tmp_path):
    def call(tensors, *flags):
        np.savez(tmp_path / "mine.npz", **tensors)
        return cli("generate", "-o", tmp_path / "suite", "--inputs", tmp_path / "mine.npz", *flags)

    return call


def test_a_case_holds_the_tensor_and_the_designs_result(suite):
    folder = suite("--inputs", str(WEIGHTS), "--design", "ocp", "--select", "f32-to-mxf4*")
    [name], weights = names(folder), arrays(WEIGHTS)["weights"]
    assert name == "f32-to-mxf4E2M1FN-inputs-weights"
    assert np.array_equal(arrays(folder / name / "inputs.npz")["arg0"], weights)
    expected, (codes, scales) = arrays(folder / name / "expected.npz"), Encoder("floor")(weights, "f4E2M1FN")
    assert np.array_equal(expected["out0"], codes) and np.array_equal(expected["out0_scale"], scales)


@pytest.mark.parametrize("layout", ["npz", "arm", "hex"])
def test_each_tensor_feeds_the_conversions_from_its_type(generate, cli, tmp_path, layout):
    tensors = {"x": X.astype(np.float16), "count": np.int16(7), "deep": X.reshape(1, 1, 1, 1, 1, 3, 64)}
    assert generate(tensors, "--layout", layout, "--select", "*i8-*", "--select", "*mxint8-in*").status == 0
    assert names(tmp_path / "suite") == [
        *("f16-to-mxint8-inputs-x", "f16-to-i8-inputs-x"),
        *("i16-to-i8-inputs-count", "unsigned-i16-to-i8-inputs-count"),
        *("f32-to-mxint8-inputs-deep", "f32-to-i8-inputs-deep", "deprecated-f32-to-mxint8-inputs-deep"),
    ]
    results = perfect_results(tmp_path / "suite", tmp_path / "results")
    assert cli("verify", tmp_path / "suite", results).status == 0


def test_a_tensor_is_cast_for_a_glob_that_asks_for_another_type(generate, tmp_path):
    outcome = generate({"x": X}, "--select", "bf16-to-mxint8-*", "--select", "mxf4*-to-f16-*")
    assert "cast to bf16 first: 'x'" in outcome.err and "cast to mxf4E2M1FN first: 'x'" in outcome.err
    narrowed, encoded = (
        arrays(tmp_path / "suite" / name / "inputs.npz") for name in names(tmp_path / "suite")
    )
    assert np.array_equal(narrowed["arg0"], X.astype(ml_dtypes.bfloat16).view(np.uint16))
    assert np.array_equal(encoded["arg0"], Encoder()(X, "f4E2M1FN")[0])


def test_float64_stands_for_f32(generate, tmp_path):
    assert "cast to f32 first" in generate({"x": X.astype(float)}, "--select", "*-to-f16-*").err
    assert names(tmp_path / "suite") == ["f32-to-f16-inputs-x"]


def test_a_block_scaled_tensor_is_decoded(cli, tmp_path):
    assert cli("convert", WEIGHTS, "-o", tmp_path / "mx.npz", "--to", "f6E2M3FN").status == 0
    assert cli("generate", "-o", tmp_path / "suite", "--inputs", tmp_path / "mx.npz").status == 0
    assert all("mxf6E2M3FN-to-" in name for name in names(tmp_path / "suite"))
    operand = arrays(tmp_path / "suite/mxf6E2M3FN-to-f32-inputs-weights/inputs.npz")
    assert np.array_equal(operand["arg0_scale"], arrays(tmp_path / "mx.npz")["weights_scale"])


def test_a_large_tensor_is_split_and_loses_nothing(generate, tmp_path, monkeypatch):
    monkeypatch.setattr(own_tensors, "_PART_ELEMENTS", 128)
    generate({"x": np.asfortranarray(X)}, "--select", "f32-to-mxint8-*")
    assert [case["shape"] for case in cases(tmp_path / "suite")] == [[4, 32], [2, 32]]
    parts = [arrays(tmp_path / "suite" / name / "inputs.npz")["arg0"] for name in names(tmp_path / "suite")]
    assert np.array_equal(np.concatenate(parts).reshape(X.shape), X)


def test_any_name_makes_a_folder_of_its_own_and_a_valid_model(generate, tmp_path):
    awkward = ["../up", "a/b", "a b", "A_B", "line\nbreak", "x" * 200, "y" + "x" * 200, "..", "重み"]
    assert generate(dict.fromkeys(awkward, X), "--select", "f32-to-mxint8-*").status == 0
    assert len({name.lower() for name in names(tmp_path / "suite")}) == len(awkward)
    assert all(tosa_mx.check(tosa_mx.load(path)) for path in (tmp_path / "suite").glob("*/model.mlir"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.npz", "suite"]


def test_no_nan_is_cast_to_an_integer(generate, tmp_path):
    generate({"x": np.float32([np.nan, 2.5])}, "--select", "f32-to-i32-*")
    assert arrays(tmp_path / "suite/f32-to-i32-inputs-x/inputs.npz")["arg0"].tolist() == [0, 2.5]


def test_what_is_left_out_is_named(generate, tmp_path):
    tensors = {"ragged": X[:, :33], "empty": X[:0], "ids": np.arange(32, dtype=np.uint64), "x": X}
    notes = generate(tensors, "--select", "f32-to-mxint8-*").err.splitlines()
    assert [note.rsplit(" ", 1)[1] for note in notes] == ["'ragged'", "'empty'", "'ids'"]
    assert names(tmp_path / "suite") == ["f32-to-mxint8-inputs-x"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--select", "f32-to-mxint8-ties"], "no tensor that makes a case"), ([], "over 3 cases")],
)
def test_a_wrong_call_writes_nothing(generate, tmp_path, monkeypatch, flags, message):
    monkeypatch.setattr(own_data, "MAX_OWN_CASES", 3)
    outcome = generate({"x": X}, *flags)
    assert (outcome.status, (tmp_path / "suite").exists()) == (2, False)
    assert message in outcome.err


@pytest.mark.parametrize(("dtype", "conversion"), [(np.int64, "i64-to-i32"), (np.int32, "i32-to-i64")])
def test_words_of_64_bits_stay_within_what_verify_reads(generate, tmp_path, dtype, conversion):
    generate({"x": np.zeros(1 << 20, dtype)}, "--layout", "hex", "--select", f"{conversion}-*")
    assert sum(np.prod(case["shape"]) for case in cases(tmp_path / "suite")) == 1 << 20
    assert max(path.stat().st_size for path in tmp_path.glob("suite/*/*.hex")) <= MAX_HEX_BYTES


def test_a_stored_suite_of_own_data_still_verifies(cli, tmp_path):
    """Its manifest has a design too, which bears on none of its cases."""
    stored = ROOT / "tests/stored/v1/suite-inputs"
    report = json.loads(cli("verify", stored, perfect_results(stored, tmp_path), "--format=json").out)
    assert (report["passed"], report["design"]) == (True, {"scale_rule": "floor"})
