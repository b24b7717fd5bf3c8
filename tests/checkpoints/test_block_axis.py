"""`convert --axis`."""

import numpy as np
import pytest

import tosa_mx
from support.checkpoints import BF16, FP4, mx, save, stored
from support.outside import ROOT, library, reference_data
from support.tensor_cases import read_x

# bf16 that was MXFP4 along axis 1
WEIGHTS = np.moveaxis(mx(FP4, (2, 32, 64))[2], -1, 1).astype(BF16)


@pytest.fixture
def round_trip(cli, tmp_path):
    def call(*steps):
        path = save(tmp_path / "in.safetensors", {"w": WEIGHTS})
        for name, *flags in map(str.split, [*steps, "back.safetensors --to bf16"]):
            assert cli("convert", path, "-o", tmp_path / name, *flags).status == 0
            path = tmp_path / name
        return stored(path) == stored(tmp_path / "in.safetensors")

    return call


@pytest.mark.parametrize("suffix", ["safetensors", "npz", "npy"])
@pytest.mark.parametrize("axis", [1, -2])
def test_blocks_along_their_own_axis_lose_nothing(round_trip, suffix, axis):
    assert round_trip(f"w.{suffix} --to f4E2M1FN --axis {axis}")


def test_the_reference_case(cli, tmp_path):
    source = reference_data("cases/checkpoints/blocks-along-axis-1/in.safetensors")
    before = stored(source)
    cli("convert", source, "-o", tmp_path / "q.safetensors", "--to", "f4E2M1FN", "--axis", 1)
    cli("convert", tmp_path / "q.safetensors", "-o", tmp_path / "back.safetensors", "--to", "bf16")
    assert "F4" in [dtype for dtype, *_ in stored(tmp_path / "q.safetensors").values()]
    assert stored(tmp_path / "back.safetensors") == before


def test_a_model_is_not_given_a_transposed_tensor_in_silence(cli, save, tmp_path):
    cli("convert", save(x=np.tri(32, 64)), "-o", tmp_path / "q.npz", "--to", "mxint8", "--axis", 0)
    with pytest.warns(UserWarning, match="with axis 0 moved last"):
        type_ = read_x(tmp_path / "q.npz", (64, 32), "mx:mxint8").type
    model = tosa_mx.parse(f"func.func @main(%x: {type_}) {{ return }}")
    with pytest.warns(UserWarning, match="with axis 0 moved last"), np.load(tmp_path / "q.npz") as inputs:
        tosa_mx.run(model, inputs)


@pytest.mark.parametrize(("columns", "wanted"), [(32, (32, 32)), (64, (None, None))])
def test_a_tensor_that_fits_in_either_order_is_refused(cli, save, tmp_path, columns, wanted):
    x = np.tri(32, columns)
    cli("convert", save(x=x), "-o", tmp_path / "q.npz", "--to", "mxint8", "--axis", 0)
    with pytest.raises(tosa_mx.Error, match=r"in either order.*--drop-axis"):
        read_x(tmp_path / "q.npz", wanted, "mx:mxint8")
    assert cli("convert", tmp_path / "q.npz", "-o", tmp_path / "copy.npz", "--drop-axis").status == 0
    assert np.array_equal(read_x(tmp_path / "copy.npz", wanted, "mx:mxint8").data != 0, x.T)


def test_blocks_along_another_do(round_trip):
    assert not round_trip("w.npz --to f4E2M1FN")


def test_the_axis_survives_copying_and_requantising(round_trip):
    assert round_trip(
        "a.npz --to f4E2M1FN --axis 1", "w.npy", "b.safetensors --to f6E2M3FN", "c.npz --to f4E2M1FN"
    )
    assert round_trip("a.npz --to f4E2M1FN --axis 1", "b.npz --to f8E5M2 --axis 2")


def test_only_a_file_with_an_axis_has_version_2(cli, save, tmp_path):
    source = save(w=np.ones((32, 64)), b=np.ones(32), c=np.ones((3, 32)))
    out = cli("convert", source, "-o", tmp_path / "q.npz", "--to", "mxint8", "--axis", "-2").out
    assert (
        "left b alone: it has no axis -2" in out
        and "left c alone: its length along axis 0, 3, is not a" in out
    )
    found = np.load(tmp_path / "q.npz")
    assert (found["w"].shape, found["__axis__w"], found["__format_version__"]) == ((64, 32), 0, 2)
    assert "axis 0 was moved last in 'w'" in cli("inspect", tmp_path / "q.npz").err
    cli("convert", source, "-o", tmp_path / "q.npz", "--to", "mxint8", "--axis", "1")
    assert np.load(tmp_path / "q.npz")["__format_version__"] == 2


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".safetensors"])
def test_stored_files_of_version_2_open(cli, tmp_path, suffix):
    library("safetensors")
    cli("convert", ROOT / f"tests/stored/v2/columns{suffix}", "-o", tmp_path / "w.npy", "--to", "f32")
    assert np.load(tmp_path / "w.npy").tolist() == [[1, 64], [-6, 32]] + [[0, 0]] * 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("o.npz --axis 0 --to f32", "--axis applies only when quantising"),
        ("o.npz --keep w", "--keep applies only with --to"),
        ("o.npz --keep z --to f32", "matches 'z'"),
        ("o.gguf --axis 0 --to f4E2M1FN", "GGUF has blocks only along the last axis"),
    ],
)
def test_a_wrong_call(cli, save, tmp_path, monkeypatch, arguments, message):
    library("gguf")
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("convert", save(w=np.ones((32, 32))), "-o", *arguments.split())
    assert status == 2 and message in err


def test_results_are_compared_though_another_tensor_has_a_block_axis():
    model = tosa_mx.parse("func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }")
    x = np.float32([1, 2])
    with np.load(ROOT / "tests/stored/v2/columns.npz") as stored_with_axis:
        assert tosa_mx.compare(model, {**stored_with_axis, "out0": x}, [x]).passed
