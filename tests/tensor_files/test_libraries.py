"""Our safetensors and GGUF files beside those of safetensors, gguf and torchao."""

import sys

import numpy as np
import pytest

from support import checkpoints
from support.outside import library
from support.tensor_cases import bits, load_all, packed, random_tensor, read_x, write_safetensors
from tosa_mx.support.errors import UnsupportedError
from tosa_mx.tensor_files import write_npz

WEIGHTS = np.random.default_rng(0).standard_normal((6, 128), dtype=np.float32)
E2M1 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


@pytest.fixture
def convert(cli, tmp_path):
    def call(source, name, *flags):
        status, _, err = cli("convert", source, "-o", tmp_path / name, *flags)
        assert status == 0 and "tosa-mx:" not in err
        return tmp_path / name

    return call


def test_f4_as_the_library_writes_it(tmp_path):
    library("safetensors")
    path = write_safetensors(tmp_path / "x.safetensors", x=("F4", [1, 4], bytes.fromhex("f201")))
    assert read_x(path, (1, 4), "f32").data.tolist() == [[1, -6, 0.5, 0]]


def test_native_types_to_and_from_the_library(convert, tmp_path):
    safetensors = library("safetensors.numpy")
    names = ["i1", "i8", "f64", "ui8", "i16", "f16", "ui32", "f32", "i64"]
    arrays = {name: random_tensor(name, (3,)).data for name in names} | {
        "s": np.array(2.0),
        "e": np.zeros((0, 2)),
    }
    safetensors.save_file(arrays, tmp_path / "in.safetensors", metadata={"format": "pt"})
    as_npz = convert(tmp_path / "in.safetensors", "x.npz")
    for found in (np.load(as_npz), safetensors.load_file(convert(as_npz, "out.safetensors"))):
        for name, array in arrays.items():
            assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape)
            assert found[name].tobytes() == array.tobytes()
    copy = library("safetensors").safe_open(convert(tmp_path / "in.safetensors", "copy.safetensors"), "numpy")
    assert copy.metadata()["format"] == "pt"


@pytest.mark.parametrize(("separator", "scale_dtype"), [("_", "U8"), (".", "U8"), ("_", "F8_E8M0")])
def test_gpt_oss_pairs(convert, tmp_path, separator, scale_dtype):
    library("safetensors")
    codes, scales = (
        random_tensor("f4E2M1FN", (2, 3, 2, 32)).data,
        np.arange(120, 132, dtype="u1").reshape(2, 3, 2),
    )
    pair = {
        f"x{separator}scales": (scale_dtype, [2, 3, 2], scales.tobytes()),
        f"x{separator}blocks": ("U8", [2, 3, 2, 16], packed(codes, 4).tobytes()),
    }
    path = write_safetensors(tmp_path / "oss.safetensors", **pair)
    expected = np.ldexp(E2M1[codes], scales[..., None].astype(int) - 127).reshape(2, 3, 64)
    assert np.load(convert(path, "x.npy", "--to", "f32")).tobytes() == expected.tobytes()
    assert np.array_equal(read_x(path, (2, 3, 64), "mx:f4E2M1FN").scales, scales)


def test_fp6_in_safetensors_is_not_guessed_at(cli, tmp_path):
    library("safetensors")
    library("gguf")
    path = write_safetensors(tmp_path / "x.safetensors", x=("F6_E2M3", [4], bytes(3)), y=("I8", [], b"\1"))
    with pytest.raises(UnsupportedError, match="'x' has type F6_E2M3, whose bit order"):
        read_x(path, (4,), "f6E2M3FN")
    status, _, err = cli("convert", path, "-o", tmp_path / "out.gguf")
    assert status == 3 and "'x' has type F6_E2M3, whose bit order" in err
    assert cli("convert", path, "-o", tmp_path / "out.gguf", "--exclude", "x").status == 0


def describe(writer):
    writer.add_token_list(["a", "ü"])
    writer.add_token_scores([0.5, 2.0])
    writer.add_block_count(7)
    writer.add_custom_alignment(64)


def write_gguf(path, endianess="LITTLE", **tensors):
    """Each tensor is the name of a type, and numbers that the library quantises to it."""
    gguf = library("gguf")
    quantised = {
        name: (kind, gguf.quantize(array, gguf.GGMLQuantizationType[kind]))
        for name, (kind, array) in tensors.items()
    }
    return checkpoints.write_gguf(path, quantised, describe=describe, endianess=endianess)


def read_gguf(path):
    gguf = library("gguf")
    return {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(path).tensors}


def test_gguf_decodes_as_the_library_does(convert, tmp_path):
    kinds = ["MXFP4", "F32", "F16", "BF16", "Q8_0"]
    path = write_gguf(tmp_path / "in.gguf", **{kind: (kind, WEIGHTS) for kind in kinds})
    ours = np.load(convert(path, "out.npz", "--to", "f32"))
    assert all(np.array_equal(ours[kind], read_gguf(path)[kind]) for kind in kinds)


def test_big_endian_gguf(tmp_path):
    little, big = (
        load_all(write_gguf(tmp_path / f"{order}.gguf", order, x=("F32", WEIGHTS), w=("MXFP4", WEIGHTS)))
        for order in ("LITTLE", "BIG")
    )
    assert [bits(big[name]) for name in "xw"] == [bits(little[name]) for name in "xw"]


def test_the_floor_rule_gives_the_librarys_own_mxfp4(convert, save, tmp_path):
    expected = read_gguf(write_gguf(tmp_path / "theirs.gguf", w=("MXFP4", WEIGHTS)))
    ours = convert(save(w=WEIGHTS), "ours.gguf", "--to", "f4E2M1FN", "--scale-rule", "floor")
    assert np.array_equal(read_gguf(ours)["w"], expected["w"])


def test_gguf_to_gguf_keeps_the_blocks_and_the_metadata(convert, tmp_path):
    source = write_gguf(tmp_path / "in.gguf", w=("MXFP4", WEIGHTS), b=("F16", WEIGHTS[0, :5]))
    before, after = (library("gguf").GGUFReader(path) for path in (source, convert(source, "out.gguf")))
    assert [each.data.tobytes() for each in after.tensors] == [each.data.tobytes() for each in before.tensors]
    for key in (
        "general.architecture",
        "tokenizer.ggml.tokens",
        "tokenizer.ggml.scores",
        "llama.block_count",
    ):
        assert (after.fields[key].contents(), after.fields[key].types) == (
            before.fields[key].contents(),
            before.fields[key].types,
        )


def test_other_gguf_quantisations_are_not_decoded_unasked(cli, tmp_path):
    path = write_gguf(tmp_path / "in.gguf", w=("Q8_0", WEIGHTS))
    status, _, err = cli("convert", path, "-o", tmp_path / "out.npz")
    assert status == 2 and "'w' has type Q8_0, whose bits cannot be copied" in err


def test_a_type_that_gguf_lacks(cli, tmp_path):
    library("gguf")
    write_npz(tmp_path / "in.npz", {"w": random_tensor("mx:f8E5M2")})
    status, _, err = cli("convert", tmp_path / "in.npz", "-o", tmp_path / "out.gguf")
    assert status == 2 and "'w' has type" in err and not (tmp_path / "out.gguf").exists()


@pytest.mark.parametrize("extra", ["safetensors", "gguf"])
def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch, extra):
    monkeypatch.setitem(sys.modules, extra, None)
    (tmp_path / f"x.{extra}").write_bytes(b"")
    status, _, err = cli("convert", tmp_path / f"x.{extra}", "-o", tmp_path / "out.npz")
    assert status == 2 and f"pip install '.[{extra}]'" in err


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even"])
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("f4E2M1FN", "float4_e2m1fn_x2"), ("f8E4M3FN", "float8_e4m3fn"), ("f8E5M2", "float8_e5m2")],
)
def test_torchao_checkpoints(convert, tmp_path, name, dtype, rule):
    torch, files = library("torch"), library("safetensors.torch")
    mx = library("torchao.prototype.mx_formats.mx_tensor")
    weights, dtype = torch.from_numpy(WEIGHTS).bfloat16(), getattr(torch, dtype)
    scales, values = mx.to_mx(weights, dtype, 32, mx.ScaleCalculationMode[rule.upper()])
    theirs = {"w": values.view(dtype), "w_scale": scales}

    files.save_file({"w": weights}, tmp_path / "bf16.safetensors")
    ours = files.load_file(
        convert(tmp_path / "bf16.safetensors", "q.safetensors", "--to", name, "--scale-rule", rule)
    )
    for key, expected in theirs.items():
        assert ours[key].dtype == expected.dtype
        assert torch.equal(ours[key].view(torch.uint8), expected.view(torch.uint8))

    files.save_file(theirs, tmp_path / "ao.safetensors")
    decoded = files.load_file(convert(tmp_path / "ao.safetensors", "back.safetensors", "--to", "bf16"))
    assert torch.equal(decoded["w"], mx.to_dtype(values, scales, dtype, 32, torch.bfloat16))
