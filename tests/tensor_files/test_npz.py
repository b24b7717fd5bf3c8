"""What is written, and that every way of saving the same tensor reads the same."""

import os
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support.tensor_cases import ELEMENTS, bits, load_all, npy_bytes, packed, random_tensor, read_x, write_zip
from tosa_mx.formats import F32, I32
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import write_npz

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", ELEMENTS)
def test_plain_numpy_opens_what_we_write(tmp_path, name):
    tensor = random_tensor(name)
    write_npz(tmp_path / "x.npz", {"x": tensor})
    with np.load(tmp_path / "x.npz") as saved:
        assert {key for key in saved if not key.startswith("__")} == {
            "x",
            "x_scale"[: 7 if "mx:" in name else 1],
        }
        assert (saved["x"].dtype, saved["x"].shape) == (np.dtype(tensor.format.storage), (3, 64))
        assert saved["x"].tobytes() == tensor.data.tobytes()
        assert (saved["__format_version__"], saved["__type__x"]) == (2, str(tensor.type))
    assert bits(read_x(tmp_path / "x.npz", (3, 64), name)) == bits(tensor)
    assert bits(load_all(tmp_path / "x.npz")["x"]) == bits(tensor)


def as_ml_dtypes(array, format):
    return array.view(getattr(ml_dtypes, format.ml_dtype)) if format.ml_dtype else array


def big_endian(array, format):
    return array.byteswap().view(array.dtype.newbyteorder(">"))


WAYS = {
    "as written": lambda array, format: array,
    "ml_dtypes": as_ml_dtypes,
    "fortran": lambda array, format: np.asfortranarray(array),
    "big-endian": big_endian,
    "packed": lambda array, format: (
        packed(array, format.bits) if format.name[:3] in ("f4E", "f6E") else array
    ),
    "packed fortran": lambda array, format: np.asfortranarray(WAYS["packed"](array, format)),
    "ml_dtypes fortran": lambda array, format: np.asfortranarray(as_ml_dtypes(array, format)),
}


@pytest.mark.parametrize("name", ELEMENTS)
def test_every_way_of_saving_gives_the_same_bits(tmp_path, name):
    tensor, path = random_tensor(name), tmp_path / "x.npz"
    scale = random_tensor("f8E8M0FNU").format
    for way, change in WAYS.items():
        arrays = {"x": change(tensor.data, tensor.format)}
        if tensor.scales is not None:
            arrays["x_scale"] = change(tensor.scales, scale)
        for save in (np.savez, np.savez_compressed):
            for records in ({}, {"__type__x": str(tensor.type)}):
                path.unlink(missing_ok=True)
                save(path, **arrays, **records)
                assert bits(read_x(path, (3, 64), name)) == bits(tensor), way


@pytest.mark.parametrize(
    ("descr", "data", "name", "codes"),
    [
        ("<V2", "803f004080bf", "bf16", [0x3F80, 0x4000, 0xBF80]),  # github.com/jax-ml/ml_dtypes/issues/41
        ("|V2", "803f004080bf", "bf16", [0x3F80, 0x4000, 0xBF80]),
        (">V2", "3f804000bf80", "bf16", [0x3F80, 0x4000, 0xBF80]),
        ("<f1", "3c40bc", "f8E5M2", [0x3C, 0x40, 0xBC]),  # github.com/jax-ml/ml_dtypes/issues/148
        ("float4_e2m1fn", "02040a", "f4E2M1FN", [2, 4, 10]),
    ],
)
def test_headers_that_numpy_cannot_load_back(tmp_path, descr, data, name, codes):
    path = write_zip(tmp_path / "x.npz", [("x.npy", npy_bytes(descr, (3,), bytes.fromhex(data)))])
    assert read_x(path, (3,), name).data.tolist() == codes
    assert read_x(path, (3,), "f32").data.tolist() == [1, 2, -1]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_each_version_of_npy(tmp_path, version):
    with (tmp_path / "any name.npy").open("wb") as file:
        np.lib.format.write_array(file, np.int32([[1, 2]]), version)
    assert read_x(tmp_path / "any name.npy", (1, 2), "i32").data.tolist() == [[1, 2]]


def test_an_archive_made_by_hand_may_hold_other_files(tmp_path):
    members = [("notes.txt", b"hello"), ("__MACOSX/._x.npy", b"\0"), ("x.npy", npy_bytes("|i1", (), b"\7"))]
    assert load_all(write_zip(tmp_path / "x.npz", members))["x"].data == 7


LARGE = np.arange(3000 * 1500, dtype=np.int32).reshape(3000, 1500)


@pytest.mark.parametrize(
    "data",
    [
        LARGE,
        LARGE.T,
        LARGE[::-1, ::2],
        np.broadcast_to(np.int32(7), (3000, 1500)),
        LARGE[:0],
        LARGE[1, 1, ...],
    ],
    ids=["contiguous", "transposed", "strided", "splat", "empty", "scalar"],
)
def test_any_layout_in_memory_is_written_in_c_order(tmp_path, data):
    write_npz(tmp_path / "x.npz", {"x": Tensor(I32, data)})
    with np.load(tmp_path / "x.npz") as saved:  # which checks the CRC too
        assert np.array_equal(saved["x"], data)
    assert np.array_equal(read_x(tmp_path / "x.npz", None, "i32").data, data)
    assert (tmp_path / "x.npz").read_bytes()[-22:-18] == b"PK\5\6"


def test_the_bytes_are_the_same_at_any_time_and_through_a_pipe(tmp_path):
    tensors = {"x": Tensor(F32, np.float32([1, 2]))}
    write_npz(tmp_path / "x.npz", tensors)
    written = (tmp_path / "x.npz").read_bytes()
    with zipfile.ZipFile(tmp_path / "x.npz") as archive:
        stamps = {(info.date_time, info.create_system, info.compress_type) for info in archive.infolist()}
    assert stamps == {((1980, 1, 1, 0, 0, 0), 3, zipfile.ZIP_STORED)}
    write_npz(Path(os.devnull), tensors)  # which claims that it can seek
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=write_npz, args=[tmp_path / "pipe", tensors])
    writer.start()
    assert (tmp_path / "pipe").read_bytes() == written
    writer.join()


def test_zip64_records(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    write_npz(tmp_path / "x.npz", {"x": Tensor(I32, LARGE[:2]), "y": Tensor(I32, LARGE[2:4])})
    assert b"PK\6\6" in (tmp_path / "x.npz").read_bytes()
    assert zipfile.ZipFile(tmp_path / "x.npz").testzip() is None
    assert np.array_equal(np.load(tmp_path / "x.npz")["y"], LARGE[2:4])
    assert np.array_equal(load_all(tmp_path / "x.npz")["y"].data, LARGE[2:4])


@pytest.mark.parametrize(
    "name", ["a/b:0", "/conv/Conv_output_0", "../up", "gewicht ü", "0#1", "x.npy", "file", "__x", "a\nb", ""]
)
def test_odd_names_survive(tmp_path, name):
    write_npz(tmp_path / "x.npz", {name: Tensor(I32, np.int32([5]))})
    assert np.load(tmp_path / "x.npz")[name].tolist() == [5]
    assert list(load_all(tmp_path / "x.npz")) == [name]
    assert [path.name for path in tmp_path.iterdir()] == ["x.npz"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("x_scale", "'x' needs the name 'x_scale' for its scales"),
        ("__format_version__", "reserved"),
        ("__type__x", "reserved"),
        ("x.npy", "would hide 'x.npy'"),
        ("x_scale.npy", "would hide 'x_scale.npy'"),
        ("a\0b", "cannot hold"),
        ("\udc80", "cannot hold"),
        ("n" * 70_000, "cannot hold"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_names_that_would_collide_are_refused(tmp_path, other, message):
    with pytest.raises(UsageError, match=message):
        write_npz(tmp_path / "x.npz", {"x": random_tensor("mx:f4E2M1FN"), other: random_tensor("f32")})
    assert not list(tmp_path.iterdir())


def test_plain_tensors_that_look_like_a_pair_stay_apart(tmp_path):
    write_npz(
        tmp_path / "x.npz", {"x": random_tensor("f8E5M2"), "x_scale": random_tensor("f8E8M0FNU", (3, 2))}
    )
    assert list(load_all(tmp_path / "x.npz")) == ["x", "x_scale"]
    assert read_x(tmp_path / "x.npz", (3, 64), "mx:f8E5M2").scales.shape == (3, 2)


def test_converting_loads_neither_ml_dtypes_nor_torch(save, tmp_path):
    source = save(x=np.ones((2, 32), ml_dtypes.bfloat16))
    script = (
        "import sys; from tosa_mx.cli.main import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'ml_dtypes', 'torch'} & set(sys.modules)"
    )
    arguments = ["convert", source, "-o", tmp_path / "q.npz", "--to", "f8E4M3FN"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
