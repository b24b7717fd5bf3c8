"""A checkpoint is a folder of shards."""

import json
import re

import numpy as np
import pytest

from support.checkpoints import BF16, E8M0, FP4, FP8, mx, nibbles, save, save_shards, stored
from support.memory import traced_memory
from support.outside import ROOT, library
from support.tensor_cases import load_all, read_x
from tosa_mx.support.errors import UsageError

VALUES, SCALES, WEIGHTS = mx(FP8)
NORM = np.linspace(1, 2, 64).astype(BF16)
INDEX = "model.safetensors.index.json"
FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))


def split_pair(folder, scales="fc.weight_scale", **options):
    first = {"fc.weight": VALUES, "norm.weight": NORM}
    return save_shards(folder, first, {scales: SCALES.view(E8M0), "head.weight": WEIGHTS}, **options)


@pytest.mark.parametrize(("given", "index"), [(".", True), (INDEX, True), (".", False)])
def test_scales_are_found_in_another_shard(cli, tmp_path, given, index):
    source = split_pair(tmp_path / "in", index=index) / given
    assert cli("convert", source, "-o", tmp_path / "out.npz", "--to", "f32").status == 0
    assert np.array_equal(np.load(tmp_path / "out.npz")["fc.weight"], WEIGHTS)
    assert "block-scaled f8E4M3FN" in cli("inspect", source, "fc.weight").out


def test_the_links_of_the_hugging_face_cache(cli, tmp_path):
    snapshot = tmp_path / "snapshots/abc"
    snapshot.mkdir(parents=True)
    for number, path in enumerate(list(split_pair(tmp_path / "blobs").iterdir())):
        path.rename(path.with_name(str(number)))
        (snapshot / path.name).symlink_to(f"../../blobs/{number}")
    for source in (snapshot, snapshot / INDEX):
        cli("convert", source, "-o", tmp_path / "w.npy", "--to", "f32", "--select", "fc.weight")
        assert np.array_equal(np.load(tmp_path / "w.npy"), WEIGHTS)
        (tmp_path / "w.npy").unlink()
    assert f"such as {snapshot}" in cli("inspect", tmp_path).err
    assert f"give {snapshot / INDEX} to read both" in cli("inspect", snapshot / FIRST).err


@pytest.mark.parametrize("missing", [(), (INDEX,), (SECOND,), (INDEX, SECOND)])
def test_a_lone_shard_is_never_decoded_bare(cli, tmp_path, missing):
    folder = split_pair(tmp_path / "in")
    for name in missing:
        (folder / name).unlink()
    command = ["convert", folder / FIRST, "-o", tmp_path / "out.safetensors", "--to", "f32"]
    if missing != (INDEX, SECOND):  # the scales are known to exist
        status, _, err = cli(*command)
        assert status == 2 and "without what may be its scales, 'fc.weight_scale'" in err
    status, out, _ = cli(*command, "--drop-scales")
    assert status == 0 and "left fc.weight alone" in out and "converted 1 of 2" in out
    assert ("to read both" in out) == (SECOND not in missing)
    assert stored(tmp_path / "out.safetensors")["fc.weight"] == ("F8_E4M3", [4, 64], VALUES.tobytes())


@pytest.mark.parametrize("missing", [(), (INDEX,), (SECOND,), (INDEX, SECOND)])
def test_a_model_is_not_given_a_lone_shard_decoded_bare(tmp_path, missing):
    save_shards(tmp_path, {"x": VALUES}, {"x_scale": SCALES})
    for name in missing:
        (tmp_path / name).unlink()
    with pytest.raises(UsageError, match=r"cannot be read as f32: .*scales"):
        read_x(tmp_path / FIRST, (4, 64), "f32")
    assert read_x(tmp_path / FIRST, (4, 64), "f8E4M3FN").data.tobytes() == VALUES.tobytes()


def test_a_lone_shard_of_scales_is_not_quantised(cli, tmp_path):
    folder = save_shards(tmp_path, {"w": VALUES.T.copy()}, {"w_scale": NORM})
    status, _, err = cli("convert", folder / SECOND, "-o", tmp_path / "o.npz", "--to", "mxint8")
    assert status == 2 and "it holds the scales of 'w'" in err


def test_a_folder_is_written_as_a_folder(cli, tmp_path):
    source, output = split_pair(tmp_path / "in"), tmp_path / "out"
    (source / "config.json").write_text('{"model_type": "x", "quantization_config": {}}')
    (source / "tokenizer.json").write_text("{ }")
    # This is the manual's way to leave out a tensor that the model does not need.
    trimmed = tmp_path / "trimmed"
    assert "excluded 1" in cli("convert", source, "-o", trimmed, "--exclude", "head*", "--drop-config").out
    (source / "config.json").rename(trimmed / "config.json")
    outcome = cli("convert", trimmed, "-o", output, "--to", "f32", "--keep", "norm*")
    assert outcome == (0, f"{output}: converted 1 of 2 tensors to f32; kept 1\n", "")
    assert {path.name for path in output.iterdir()} == {FIRST, INDEX, "config.json", "tokenizer.json"}
    assert stored(output / FIRST) == {
        "fc.weight": ("F32", [4, 64], WEIGHTS.tobytes()),
        "norm.weight": ("BF16", [64], NORM.tobytes()),
    }
    assert json.loads((output / INDEX).read_text()) == {
        "metadata": {"total_size": WEIGHTS.nbytes + NORM.nbytes},
        "weight_map": {"fc.weight": FIRST, "norm.weight": FIRST},
    }
    assert json.loads((output / "config.json").read_text()) == {"model_type": "x"}
    assert b'"format":"pt"' in (output / FIRST).read_bytes()


def test_every_other_file_is_copied_or_named(cli, tmp_path):
    source = split_pair(tmp_path / "in")
    copied = [
        "bpe.codes",
        "1_Pooling/config.json",
        "2_Dense/model.safetensors",
        "a/b/c.bin",
        ".gitattributes",
    ]
    copied += ["mtp.safetensors", "training_args.bin"]
    named = ["pytorch_model.bin", "model.fp16.safetensors", "pytorch_model.bin.index.json"]
    for name in (*copied, *named, ".git/HEAD"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(name)
    (source / "broken").symlink_to("nowhere")
    (source / "loop").symlink_to(".")
    output = source / "out"  # which must not be copied into itself
    output.mkdir()
    status, out, err = cli("convert", source, "-o", output, "--to", "f32")
    assert status == 0 and "'mtp.safetensors', which" in err
    assert [(output / name).read_text() for name in copied] == copied
    left_out = set(re.findall("did not copy (.*?):", out))
    assert left_out == {*named, ".git", "broken", "loop"}
    assert not any((output / name).exists() for name in (*left_out, "out"))


def test_a_file_in_the_output_is_not_replaced(cli, tmp_path):
    source, output = split_pair(tmp_path / "in"), tmp_path / "out"
    output.mkdir()
    (source / "README.md").write_text("theirs")
    (output / "README.md").write_text("mine")
    status, _, err = cli("convert", source, "-o", output)
    assert status == 2 and "has README.md already" in err
    assert [path.read_text() for path in output.iterdir()] == ["mine"]


def test_a_folder_of_too_many_files(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("tosa_mx.checkpoints.side_files.MAX_SIDE_FILES", 2)
    status, _, err = cli("convert", split_pair(tmp_path / "in"), "-o", tmp_path / "out")
    assert status == 2 and "more than the limit of 2 files" in err


def test_a_folder_named_like_a_file_is_made_first(cli, tmp_path):
    source, output = split_pair(tmp_path / "in"), tmp_path / "model.out"
    assert "make it first" in cli("convert", source, "-o", output).err
    output.mkdir()
    assert cli("convert", source, "-o", output).status == 0


def test_a_folder_opens_though_only_one_of_its_shards_is_left(cli, tmp_path):
    arrays = [{name: np.ones(2, "f4")} for name in "ab"]
    source = save_shards(tmp_path / "in", *arrays, index=False)
    assert cli("convert", source, "-o", tmp_path / "out", "--exclude", "a").status == 0
    assert list(load_all(tmp_path / "out")) == ["b"]


def test_a_stored_folder_opens():
    library("safetensors")
    tensors = load_all(ROOT / "tests/stored/v2/shards")
    assert (tensors["w"].data.tolist(), tensors["w"].scales.tolist()) == ([[2, 15, 1] + [0] * 29], [[128]])
    assert tensors["norm"].data.tolist() == [1.5, -2]


def test_a_stored_folder_with_a_configuration_opens_and_is_made_loadable_by_a_copy(cli, tmp_path):
    """The release that wrote it declared no quantisation, and stored fp6 as one code to a byte."""
    library("safetensors")
    source, name = ROOT / "tests/stored/v2/llama", "model.layers.0.mlp.up_proj.weight"
    assert cli("convert", source, "-o", tmp_path / "copy").status == 0
    assert "mxfp6-pack-quantized" in (tmp_path / "copy/config.json").read_text()
    for folder in (source, tmp_path / "copy"):
        assert cli("convert", folder, "-o", tmp_path / "out.npz", "--to", "f32").status == 0
        tensors = np.load(tmp_path / "out.npz")
        assert tensors[name].tolist() == [[2, -12, 1] + [0] * 29]
        assert tensors["model.norm.weight"].tolist() == [1.5, -2]


def test_a_copy_leaves_each_array_in_its_shard(cli, tmp_path):
    source = split_pair(tmp_path / "in", "fc.weight_scale_inv")
    (source / "config.json").write_text('{"quantization_config": {}}')
    assert cli("convert", source, "-o", tmp_path / "out").status == 0
    assert all(stored(tmp_path / "out" / name) == stored(source / name) for name in (FIRST, SECOND))
    assert "quantization_config" in (tmp_path / "out/config.json").read_text()


def test_the_configuration_of_a_multimodal_model_is_made_true(cli, tmp_path):
    source = split_pair(tmp_path / "in")
    (source / "config.json").write_text('{"text_config": {"quantization_config": {}, "vocab_size": 8}}')
    assert cli("convert", source, "-o", tmp_path / "out", "--to", "f32").err == ""
    assert json.loads((tmp_path / "out/config.json").read_text()) == {"text_config": {"vocab_size": 8}}


def test_a_folder_of_gpt_oss_keeps_its_names_or_is_transposed_for_transformers(cli, tmp_path):
    values, scales, weights = mx(FP4, (2, 4, 64))
    experts = {"down_proj_blocks": nibbles(values).reshape(2, 4, 2, 16), "down_proj_scales": scales}
    source = save_shards(tmp_path / "in", experts)
    (source / "config.json").write_text('{"quantization_config": {"quant_method": "mxfp4"}}')
    for name, flags in {"copy": (), "kept": ("--to", "bf16", "--keep", "down_proj")}.items():
        assert cli("convert", source, "-o", tmp_path / name, *flags).err == ""
        assert stored(*(tmp_path / name).glob("*.safetensors")) == stored(*source.glob("*.safetensors"))
    assert cli("convert", source, "-o", tmp_path / "mx", "--to", "f4E2M1FN").status == 0
    for folder in (source, tmp_path / "mx"):
        assert cli("convert", folder, "-o", folder / "out", "--to", "f32").status == 0
        assert stored(*folder.glob("out/*.safetensors")) == {
            "down_proj": ("F32", [2, 64, 4], weights.swapaxes(1, 2).tobytes())
        }


def test_no_checkpoint_is_written_over_or_left_half_made(cli, tmp_path):
    source = split_pair(tmp_path / "in")
    before = {path: path.read_bytes() for path in source.iterdir()}
    assert "choose a new folder" in cli("convert", source, "-o", source, "--to", "f32").err
    assert "would replace the input" in cli("convert", source, "-o", source / SECOND, "--to", "f32").err
    assert {path: path.read_bytes() for path in source.iterdir()} == before
    source = save_shards(tmp_path / "large", {"a": NORM}, {"b": np.float32([1e5])})
    (source / "1_Pooling").mkdir()
    (source / "1_Pooling/config.json").write_text("{}")
    assert "too large for f16" in cli("convert", source, "-o", tmp_path / "out", "--to", "f16").err
    assert not (tmp_path / "out").exists()


def test_one_tensor_is_held_at_a_time(cli, tmp_path):
    weights = np.ones((512, 1024), "f4")
    source = save_shards(tmp_path / "in", *({f"a{n}": weights, f"b{n}": weights} for n in range(4)))
    cli("inspect", source)  # which imports what is needed
    with traced_memory() as memory:
        assert cli("convert", source, "-o", tmp_path / "out", "--to", "f4E2M1FN").status == 0
    assert memory.peak < 3 * weights.nbytes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_that_windows_saved(tmp_path, encoding):
    index = split_pair(tmp_path) / INDEX
    index.write_text(json.dumps(json.loads(index.read_text()), indent=2), encoding, newline="\r\n")
    assert len(load_all(tmp_path)) == 3


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", '"weight_map" must give each tensor a file'),
        ({"w": 1}, '"weight_map" must give each tensor a file'),
        ({"w": "../x.safetensors"}, "not a file inside its folder"),
        ({"w": "/x.safetensors"}, "not a file inside its folder"),
        ({"w": "\0.safetensors"}, "not a file inside its folder"),
        ({"w": "pytorch_model.bin"}, "never pickles"),
        ({"w": "absent.safetensors"}, "absent.safetensors: No such file"),
        ({"w": "x" * 5000 + ".safetensors"}, "name too long"),
        ({"w": FIRST}, "'w' is missing, though"),
        ({n: f"{n}.safetensors" for n in range(10_001)}, "claims 10001 shards, over the limit"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_index(cli, tmp_path, index, message):
    (split_pair(tmp_path) / INDEX).write_text(
        index if isinstance(index, str) else json.dumps({"weight_map": index})
    )
    status, _, err = cli("inspect", tmp_path)
    assert status == 2 and message in err


def test_a_folder_that_is_not_one_checkpoint(cli, tmp_path):
    assert "no .safetensors files" in cli("inspect", tmp_path).err
    save(split_pair(tmp_path) / "model.safetensors", {"norm.weight": NORM})
    assert "holds two checkpoints" in cli("inspect", tmp_path).err
    (tmp_path / INDEX).unlink()
    assert "'norm.weight' is in" in cli("inspect", tmp_path).err
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / SECOND).unlink()
    assert f"{SECOND}: No such file" in cli("inspect", tmp_path).err
