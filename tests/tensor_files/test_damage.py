"""Damaged and hostile files: a short error that names the tensor, and no output."""

import re
import struct
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from support.outside import library
from support.tensor_cases import bits, load_all, npy_bytes, random_tensor, write_safetensors, write_zip
from tosa_mx.support.errors import Error, UsageError
from tosa_mx.tensor_files.containers import archive, container_named

pytestmark = pytest.mark.filterwarnings("error")

TENSORS = {"first": random_tensor("f32", (2,)), "weights": random_tensor("mx:f4E2M1FN", (1, 32))}


def write(path, tensors=TENSORS):
    if path.suffix in (".safetensors", ".gguf"):
        library(path.suffix[1:])
    types = {name: tensor.type for name, tensor in tensors.items()}
    with container_named(path).writer(path, types, {}, {}) as put:
        for name, tensor in tensors.items():
            put(name, tensor)
    return path


def outcomes(path, variants):
    """The tensors of each variant of a file that is not refused."""
    for variant in variants:
        path.unlink()  # far quicker than truncating it
        path.write_bytes(variant)
        try:
            yield {name: bits(tensor) for name, tensor in load_all(path).items()}
        except Error as error:
            assert len(str(error)) < 500


def flips(data, step):
    for bit in range(0, 8 * len(data), step):
        yield data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


@pytest.mark.parametrize("step", [13, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("compress", [False, True])
def test_no_flipped_bit_changes_what_an_npz_gives(tmp_path, compress, step):
    path = write(tmp_path / "x.npz")
    if compress:
        np.savez_compressed(path, **dict(np.load(path)))
    expected = {name: bits(tensor) for name, tensor in TENSORS.items()}
    harmless = list(outcomes(path, flips(path.read_bytes(), step)))  # such as in a date
    assert harmless and all(found == expected for found in harmless)


@pytest.mark.parametrize("where", [200, 5_000_000, 8_999_000])
def test_a_flipped_bit_in_a_large_member(save, where):
    path = save(x=np.zeros(9_000_000, np.uint8))
    data = bytearray(path.read_bytes())
    data[where] ^= 4
    path.write_bytes(data)
    with pytest.raises(UsageError, match="'x' is damaged"):
        load_all(path)


@pytest.mark.parametrize("suffix", [".npy", ".safetensors", ".gguf"])
def test_a_flipped_bit_in_a_file_with_no_checksum_is_no_crash(tmp_path, suffix):
    path = write(tmp_path / f"x{suffix}", {"weights": TENSORS["weights"]} if suffix == ".npy" else TENSORS)
    variants = list(flips(path.read_bytes(), 3))
    assert 0 < len(list(outcomes(path, variants))) < len(variants)


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".safetensors", ".gguf"])
def test_a_file_cut_anywhere_is_refused(tmp_path, suffix):
    path = write(tmp_path / f"x{suffix}", {"x": random_tensor("f32", (8,))})
    data = path.read_bytes()
    assert not list(outcomes(path, (data[:size] for size in range(len(data)))))


@pytest.mark.parametrize("suffix", [".npz", ".safetensors", ".gguf"])
def test_a_truncated_file_is_explained_and_leaves_the_old_output(cli, tmp_path, suffix):
    path = write(tmp_path / f"in{suffix}", {"first": TENSORS["first"], "big": random_tensor("f32", (9000,))})
    path.write_bytes(path.read_bytes()[:20_000])
    (tmp_path / "out.npz").write_bytes(b"old")
    status, _, err = cli("convert", path, "-o", tmp_path / "out.npz")
    words = {
        ".npz": ["in.npz", "truncated"],
        ".safetensors": ["not a valid safetensors", "incomplete"],
        ".gguf": ["tensor 'big'", "truncated"],
    }[suffix]
    assert status == 2 and all(each in err for each in words)
    assert {file.name for file in tmp_path.iterdir()} == {path.name, "out.npz"}
    assert (tmp_path / "out.npz").read_bytes() == b"old"


def test_a_truncated_npz_from_numpy_is_called_truncated(save):
    path = save(first=np.zeros(9), big=np.zeros(9000))
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(UsageError, match="is truncated or damaged"):
        load_all(path)


@pytest.mark.parametrize("suffix", [".npz", ".safetensors", ".gguf"])
def test_damage_found_after_writing_began_leaves_no_output(cli, tmp_path, suffix):
    library("gguf" if suffix == ".gguf" else "numpy")
    path = write(tmp_path / "in.npz", {"first": TENSORS["first"], "big": random_tensor("f32", (9000,))})
    data = path.read_bytes()
    path.write_bytes(data[:30_000] + bytes(8) + data[30_008:])
    status, _, err = cli("convert", path, "-o", tmp_path / f"out{suffix}")
    assert status == 2 and "'big' is damaged" in err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (npy_bytes("<f4", (10**6, 10**6), bytes(4)), "needs 4000000000000 bytes, and the file holds 4"),
        (npy_bytes("<f4", (1,), bytes(8)), "accounts for 4 bytes, and 8 follow"),
        (npy_bytes("<f4", (0, 2**62), b""), "impossible shape"),
        (npy_bytes("<f4", (1,) * 100, bytes(4)), "impossible shape"),
        (npy_bytes("<f4", (-1,), bytes(4)), "damaged header"),
        (b"\x93NUMPY\2\0\xff\xff\xff\x7f", "over the limit of 10000"),
        (b"", "does not start with an npy header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_is_wrong(tmp_path, member, message):
    (tmp_path / "x.npy").write_bytes(member)
    for path in (tmp_path / "x.npy", write_zip(tmp_path / "a.npz", [("x.npy", member)])):
        with pytest.raises(UsageError, match=f"tensor 'x'.*{message}"):
            load_all(path)


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_a_pickle_is_never_loaded(save, tmp_path):
    with pytest.raises(UsageError, match="'x' holds pickled Python objects"):
        load_all(save(x=np.array([MakesAFile(tmp_path / "unpickled")])))
    assert not (tmp_path / "unpickled").exists()


def test_a_member_that_is_there_twice(tmp_path):
    with pytest.warns(UserWarning, match="Duplicate"):
        write_zip(tmp_path / "x.npz", [("x.npy", npy_bytes("|i1", (), bytes([value]))) for value in (1, 2)])
    with pytest.raises(UsageError, match="'x' is in the archive twice"):
        load_all(tmp_path / "x.npz")


def test_compression_that_cannot_be_bounded(tmp_path):
    write_zip(tmp_path / "x.npz", [("x.npy", npy_bytes("|i1", (), b"\0"))], zipfile.ZIP_BZIP2)
    with pytest.raises(UsageError, match="other than deflate"):
        load_all(tmp_path / "x.npz")


def test_the_expansion_limit_counts_all_members(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_ARCHIVE_BYTES", 1_500_000)
    np.savez_compressed(tmp_path / "one.npz", a=np.zeros(10**6, "u1"))
    np.savez_compressed(tmp_path / "two.npz", a=np.zeros(10**6, "u1"), b=np.zeros(10**6, "u1"))
    assert load_all(tmp_path / "one.npz")["a"].shape == (10**6,)
    with pytest.raises(UsageError, match="'b' expands the archive past"):
        load_all(tmp_path / "two.npz")


def test_the_tensor_limit_covers_inputs_and_results(cli, save, tmp_path):
    convert = ["convert", save(x=np.zeros(100, np.float16)), "-o", tmp_path / "out.npz", "--max-tensor-bytes"]
    assert cli(*convert, 200).status == 0
    assert "'x' takes 200 bytes, over the limit of 199; --max-tensor-bytes" in cli(*convert, 199).err
    assert "'x' takes 400 bytes" in cli(*convert, 200, "--to", "f32").err


BLOCK = "tensor<1x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>"
CODES = np.zeros((1, 32), np.uint8)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": CODES, "__type__x": BLOCK}, "its scales, 'x_scale', are missing"),
        ({"x": CODES, "x_scale": CODES, "__type__x": BLOCK}, "'x_scale' has the wrong shape"),
        ({"x": CODES, "x_scale": [[1.0]], "__type__x": BLOCK}, "'x_scale' must hold"),
        ({"x": CODES + 16, "x_scale": CODES[:, :1], "__type__x": BLOCK}, "'x' has stray high bits"),
        ({"x": CODES, "__type__x": "tensor<1x32xbf16>"}, "'x' is recorded as tensor<1x32xbf16>, but"),
        ({"x": CODES, "__type__x": "tensor<2xf8E5M2>"}, "'x' has the wrong shape"),
        ({"x": CODES, "__type__x": "tensor<1x32xf9>"}, "'x' has an unknown recorded type"),
        ({"x": CODES, "__type__x": 5}, "must hold a type"),
        ({"x": CODES, "__format_version__": 3}, "format version 3, and this tosa-mx reads versions 1 to 2"),
    ],
)
def test_an_npz_that_disagrees_with_its_records(save, arrays, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_all(save(**arrays))


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"w": ("F32", [2, 3], bytes(20))}, "not a valid safetensors file: .*invalid shape"),
        ({"w": ("F4", [3], bytes(2))}, "not a valid safetensors file: .*byte boundary"),
        ({"w": ("F32", [2**40, 2**40], bytes(4))}, "not a valid safetensors file: .*overflow"),
        ({"w": ("F33", [1], bytes(4))}, "not a valid safetensors file: .*F33"),
    ],
)
def test_inconsistent_safetensors(tmp_path, tensors, message):
    library("safetensors")
    with pytest.raises(UsageError, match=message):
        load_all(write_safetensors(tmp_path / "x.safetensors", **tensors))


def test_a_boolean_byte_of_2_is_no_damage(tmp_path):
    library("safetensors")
    path = write_safetensors(tmp_path / "x.safetensors", w=("BOOL", [2], b"\2\0"))
    assert load_all(path)["w"].data.tobytes() == b"\1\0"


def gguf_bytes(tensor_count, key_count, body):
    return b"GGUF" + struct.pack("<IQQ", 3, tensor_count, key_count) + body


def gguf_tensor(name, length, type_, offset):
    return struct.pack("<Q", len(name)) + name + struct.pack("<IQIQ", 1, length, type_, offset)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gguf_bytes(0, 1, struct.pack("<QcIIQ", 1, b"k", 9, 0, 2**60)), "key 'k'.*past the limit"),
        (gguf_bytes(0, 1, struct.pack("<QcIQ", 1, b"k", 8, 2**60)), "key 'k'.*more than the file holds"),
        (gguf_bytes(2**60, 0, b""), "past the limit"),
        (gguf_bytes(1, 0, gguf_tensor(b"w", 33, 39, 0) + bytes(99)), "'w' is inconsistent: shape"),
        (
            gguf_bytes(2, 0, gguf_tensor(b"a", 16, 0, 0) + gguf_tensor(b"w", 1, 0, 32) + bytes(99)),
            "'w' is incon",
        ),
        (
            gguf_bytes(2, 0, gguf_tensor(b"w", 1, 0, 0) + gguf_tensor(b"w", 1, 0, 32) + bytes(99)),
            "'w' is in .* twice",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_inconsistent_gguf(tmp_path, data, message):
    library("gguf")
    (tmp_path / "x.gguf").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        load_all(tmp_path / "x.gguf")


def convert_under(limit, size, *arguments):
    script = (
        f"import resource, sys; resource.setrlimit(resource.{limit}, ({size}, {size}));"
        "from tosa_mx.cli.main import main; sys.exit(main(sys.argv[1:]))"
    )
    return subprocess.run(
        [sys.executable, "-B", "-c", script, "convert", *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".safetensors", ".gguf"])
def test_a_disk_that_fills_leaves_nothing(save, tmp_path, suffix):
    library("gguf" if suffix == ".gguf" else "numpy")
    source = save(x=np.zeros((9000, 1024), np.float32))
    done = convert_under("RLIMIT_FSIZE", 1 << 20, source, "-o", tmp_path / f"out{suffix}", "--to", "f4E2M1FN")
    assert done.returncode == 2
    assert done.stderr == f"tosa-mx: error: cannot write {tmp_path / f'out{suffix}'}: File too large\n"
    assert list(tmp_path.iterdir()) == [source]


def test_an_archive_that_claims_gigabytes_is_refused_before_allocating(tmp_path):
    header = npy_bytes("|u1", (3 << 30,), b"")
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as bomb:
        bomb.writestr("x.npy", header + bytes(1 << 20))
        bomb.filelist[0].file_size = len(header) + (3 << 30)
    done = convert_under("RLIMIT_AS", 2 << 30, tmp_path / "x.npz", "-o", tmp_path / "out.npz")
    assert done.returncode == 2 and "'x' expands the archive past" in done.stderr
