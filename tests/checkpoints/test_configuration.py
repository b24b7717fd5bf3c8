"""A folder's configuration is read before its tensors, and is true of those that are written."""

import json
import re

import ml_dtypes
import numpy as np
import pytest

from support.checkpoints import BF16, FP4, FP8, mx, nibbles, save, stored
from support.tensor_cases import packed
from tosa_mx.support.limits import MAX_CONFIG_BYTES

(W4, S4, FROM_FP4), (W8, S8, FROM_FP8) = mx(FP4), mx(FP8)
ONE = np.array(0.3, "f4")
FC = "model.layers.0.self_attn.k_proj"
MXFP8 = {f"{FC}.weight": W8, f"{FC}.weight_scale": S8}
COMPRESSED = {"quant_method": "compressed-tensors", "transform_config": {}, "sparsity_config": {}}
LLAMA = {"model_type": "llama", "torch_dtype": "float16"}


@pytest.fixture
def folder(tmp_path):
    def make(arrays, section=None, config=LLAMA):
        (tmp_path / "in").mkdir()
        save(tmp_path / "in/model.safetensors", arrays)
        declared = {} if section is None else {"quantization_config": section}
        (tmp_path / "in/config.json").write_text(json.dumps(config | declared))
        return tmp_path / "in"

    return make


@pytest.fixture
def convert(cli, tmp_path):
    """Return a function that writes a folder, and gives its arrays, its configuration and the report."""

    def call(source, *flags, name="out"):
        status, out, err = cli("convert", source, "-o", tmp_path / name, *flags)
        assert (status, err) == (0, "")
        config = json.loads((tmp_path / name / "config.json").read_text())
        return stored(tmp_path / name / "model.safetensors"), config, out

    return call


def scheme_of(config):
    return config["quantization_config"]["config_groups"]["group_0"]


@pytest.mark.parametrize(
    ("to", "dtype", "bits", "format_name"),
    [
        ("f4E2M1FN", FP4, 4, "mxfp4-pack-quantized"),
        ("f6E2M3FN", ml_dtypes.float6_e2m3fn, 6, "mxfp6-pack-quantized"),
        ("f8E4M3FN", FP8, 8, "mxfp8-quantized"),
    ],
)
def test_linear_weights_are_written_for_compressed_tensors(
    folder, convert, tmp_path, to, dtype, bits, format_name
):
    values = mx(dtype)[0]
    values[:, ::32] = ml_dtypes.finfo(dtype).max  # so that every scale is 1
    weights = values.astype(BF16)
    left = ["model.embed_tokens.weight", "lm_head.weight", "model.layers.0.mlp.gate.weight"]
    norms = {f"model.layers.{number}.norm.weight": weights[0] for number in (0, 1)}
    source = folder(dict.fromkeys([f"{FC}.weight", *left], weights) | norms)
    arrays, config, out = convert(source, "--to", to)

    assert arrays.pop(f"{FC}.weight_scale") == ("U8", [4, 2], bytes([127] * 8))
    if bits == 8:
        assert arrays.pop(f"{FC}.weight") == ("F8_E4M3", [4, 64], values.tobytes())
    else:
        assert arrays.pop(f"{FC}.weight_packed") == (
            "U8",
            [4, 8 * bits],
            packed(values.view("u1"), bits).tobytes(),
        )
    assert arrays == {name: stored(source / "model.safetensors")[name] for name in (*left, *norms)}
    assert (
        all(f"left {name} alone" in out for name in left) and "layers.*.norm.weight alone (2 tensors)" in out
    )

    section, (target,) = config["quantization_config"], scheme_of(config)["targets"]
    assert (section["format"], section["quantization_status"]) == (format_name, "compressed")
    assert scheme_of(config)["weights"]["num_bits"] == bits and config["torch_dtype"] == "bfloat16"
    layers = [FC, FC.removeprefix("model."), FC.replace("0", "10"), f"{FC}2", f"mtp.{FC}"]
    assert [bool(re.match(target.removeprefix("re:"), name)) for name in layers] == [True] * 2 + [False] * 3

    arrays, config, _ = convert(tmp_path / "out", "--to", "f32", name="back")
    assert arrays[f"{FC}.weight"] == ("F32", [4, 64], values.astype("f4").tobytes())
    assert config == LLAMA | {"torch_dtype": "float32"}


@pytest.mark.parametrize(
    ("config", "flags", "reason"),
    [
        *[(LLAMA, ["--to", to], "no format") for to in ("f8E5M2", "f6E3M2FN", "mxint8")],
        (LLAMA, ["--to", "f8E4M3FN", "--axis", "0"], "last axis"),
        ({"model_type": "gpt2"}, ["--to", "f8E4M3FN"], "'gpt2' is not known"),
        ({"model_type": ["llama"]}, ["--to", "f8E4M3FN"], "no model_type"),
        (LLAMA | {"auto_map": {"AutoModel": "own.Model"}}, ["--to", "f8E4M3FN"], "its own code"),
    ],
)
def test_a_folder_that_would_load_wrongly_is_made_to_fail(folder, convert, tmp_path, config, flags, reason):
    source = folder({f"{FC}.weight": np.ones((32, 32), "f4")}, config=config)
    _, written, out = convert(source, *flags)
    assert "transformers will refuse" in out and reason in out
    assert written["quantization_config"]["quant_method"] == "compressed-tensors"
    assert scheme_of(written)["weights"]["type"] not in ("int", "float")
    arrays, written, _ = convert(tmp_path / "out", "--to", "f32", name="back")
    assert arrays == stored(source / "model.safetensors") and "quantization_config" not in written


def test_a_copy_keeps_the_layout_that_the_configuration_declares(folder, convert, tmp_path):
    source = folder(MXFP8, COMPRESSED)
    assert convert(source)[0] == stored(source / "model.safetensors")
    assert (tmp_path / "out/config.json").read_bytes() == (source / "config.json").read_bytes()
    assert convert(tmp_path / "out", "--to", "f32", name="back")[0][f"{FC}.weight"][2] == FROM_FP8.tobytes()


def test_weights_are_not_put_beside_a_configuration_that_is_not_theirs(cli, folder, tmp_path):
    source = folder({f"{FC}.weight": FROM_FP8})
    (tmp_path / "config.json").write_text("{}")
    status, _, err = cli("convert", source, "-o", tmp_path / "model.safetensors", "--to", "f8E4M3FN")
    assert status == 2 and "does not describe it" in err
    assert cli("convert", source, "-o", tmp_path / "other.safetensors", "--to", "f8E4M3FN").status == 0


def test_a_weight_that_is_kept_is_still_declared(folder, convert):
    other = {name.replace(".0.", ".1."): array for name, array in MXFP8.items()}
    source = folder(MXFP8 | other, COMPRESSED)
    arrays, config, _ = convert(source, "--to", "bf16", "--keep", "*.1.*")
    assert arrays.keys() == {f"{FC}.weight", *other}
    assert scheme_of(config)["targets"] == [r"re:(model\.)?layers\.(1)\.self_attn\.k_proj$"]
    assert "several MX types" in convert(source, "--to", "f4E2M1FN", "--keep", "*.1.*", name="mixed")[2]


@pytest.mark.parametrize(
    ("section", "named"),
    [
        (
            COMPRESSED | {"transform_config": {"config_groups": {"u": {"type": "hadamard"}}}},
            "a rotation of type 'hadamard', under 'transform_config'",
        ),
        ({"quant_method": "quark", "algo_config": [{"name": "rotation"}]}, "a rotation, under 'algo_config"),
        ({"quant_method": "fp_quant", "hadamard_group_size": 32}, "a rotation"),
        (COMPRESSED | {"sparsity_config": {"format": "sparse-24-bitmask"}}, "'sparse-24-bitmask'"),
        ({"quant_method": "gptq"}, "method 'gptq'"),
    ],
)
def test_what_cannot_be_undone_is_refused_and_named(cli, folder, convert, tmp_path, section, named):
    source = folder(MXFP8, section)
    for given, output in [(source, "out"), (source, "out.npz"), (source / "model.safetensors", "out.npz")]:
        status, _, err = cli("convert", given, "-o", tmp_path / output, "--to", "bf16")
        assert status == 2 and named in err and not (tmp_path / output).exists()
    assert convert(source)[1]["quantization_config"] == section


def test_the_name_of_a_layer_is_not_taken_for_a_rotation(folder, convert):
    section = {"transformers_version": "5", "transformer.h.0": {"bits": 8}, "ignore": ["rotation"]}
    assert convert(folder(MXFP8, section), "--to", "f32")[0][f"{FC}.weight"][2] == FROM_FP8.tobytes()


@pytest.mark.parametrize("section", [None, {"quant_method": "modelopt", "quant_algo": "MXFP8"}])
def test_modelopt_with_the_scale_of_a_kv_cache(folder, convert, tmp_path, section):
    source = folder(MXFP8 | {f"{FC}.k_scale": ONE}, section)
    (source / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "MXFP8"}}')
    arrays, config, out = convert(source, "--to", "f32")
    assert arrays[f"{FC}.weight"] == ("F32", [4, 64], FROM_FP8.tobytes())
    assert "quantization_config" not in config and not (tmp_path / "out/hf_quant_config.json").exists()
    assert "did not copy hf_quant_config.json" in out


def test_quark_names_the_type_of_its_bytes(folder, convert):
    section = {"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4", "group_size": 32}}}
    source = folder({f"{FC}.weight": nibbles(W4), f"{FC}.weight_scale": S4}, section)
    assert convert(source, "--to", "f32")[0] == {f"{FC}.weight": ("F32", [4, 64], FROM_FP4.tobytes())}
    assert convert(source, name="copy")[0] == stored(source / "model.safetensors")


def test_the_type_of_quarks_activations_says_nothing_of_its_weights(cli, folder, tmp_path):
    types = {"weight": {"dtype": "uint4"}, "input_tensors": {"dtype": "fp4"}}
    arrays = {f"{FC}.weight": nibbles(W4), f"{FC}.weight_scale": S4}
    source = folder(arrays, {"quant_method": "quark", "global_quant_config": types})
    assert "codes or numbers" in cli("convert", source, "-o", tmp_path / "out", "--to", "f32").err


def test_a_declared_scheme_outweighs_a_guess_from_shapes(folder, convert):
    source = folder(MXFP8 | {f"{FC}.alpha": ONE}, COMPRESSED)
    assert convert(source, "--to", "f32")[0][f"{FC}.weight"][2] == FROM_FP8.tobytes()


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({"b.weight": W8, "b.weight_scale": ONE}, "one scale for the whole tensor"),
        ({"b.weight": W8}, "its scales were not found"),
        ({f"{FC}.pre_quant_scale": np.ones(64, "f4")}, "pre_quant_scale"),
    ],
)
def test_a_folder_is_not_left_half_decoded(cli, folder, tmp_path, others, message):
    status, _, err = cli("convert", folder(MXFP8 | others, COMPRESSED), "-o", tmp_path / "out", "--to", "f32")
    assert status == 2 and message in err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_that_windows_saved(folder, convert, encoding):
    path = folder(MXFP8, COMPRESSED) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2), encoding, newline="\r\n")
    assert convert(path.parent, "--to", "f16")[1] == LLAMA


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "must hold a JSON object"),
        ('{"quantization_config": "fp4"}', '"quantization_config" must be a JSON object, not "fp4"'),
        ('{"text_config": {"quantization_config": []}}', "must be a JSON object"),
        ('{"quantization_config": {"quant_method": 4}}', '"quant_method" must be a string, not 4'),
        ('{"a": ' * 40 + "1" + "}" * 40, "limit of 32 levels"),
        (" " * MAX_CONFIG_BYTES + "{}", "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_configuration(cli, folder, text, message):
    source = folder(MXFP8)
    (source / "config.json").write_text(text)
    status, _, err = cli("inspect", source)
    assert status == 2 and "config.json" in err and message in err


def test_a_copy_in_another_layout_does_not_lose_a_rotation(cli, folder, tmp_path):
    source = folder(MXFP8, COMPRESSED | {"transform_config": {"type": "hadamard"}})
    status, _, err = cli("convert", source, "-o", tmp_path / "out", "--from", "f8E4M3FN")
    assert status == 2 and "a rotation" in err and not (tmp_path / "out").exists()


def test_the_dtype_still_holds_a_tensor_that_was_kept_from_overflowing(folder, convert):
    arrays = {f"{FC}.weight": FROM_FP8 / abs(FROM_FP8).max(), "large": np.float32([1e5])}
    source = folder(arrays, config={"dtype": "float32"})
    assert convert(source, "--to", "f16", "--keep", "large")[1] == {"dtype": "float32"}
    assert convert(source, "--to", "bf16", "--keep", "large", name="wide")[1] == {"dtype": "bfloat16"}


def test_a_layer_may_be_numbered_directly_under_the_base_model(folder, convert):
    config = convert(folder({"model.0.fc.weight": FROM_FP8}), "--to", "f8E4M3FN")[1]
    assert scheme_of(config)["targets"] == [r"re:(model\.)?(0)\.fc$"]


def test_a_setting_that_is_only_named_like_mlxs_section_is_kept(folder, convert):
    source = folder(MXFP8, COMPRESSED, config={"quantization": False})
    assert convert(source, "--to", "f32")[1] == {"quantization": False}


@pytest.mark.parametrize("arrays", [MXFP8, {f"{FC}.weight": FROM_FP8}])
@pytest.mark.parametrize("output", ["copy.npz", "copy.safetensors"])
def test_a_copy_to_one_file_does_not_lose_a_rotation(cli, folder, tmp_path, arrays, output):
    source = folder(arrays, COMPRESSED | {"transform_config": {"type": "hadamard"}})
    for given in (source, source / "model.safetensors"):
        status, _, err = cli("convert", given, "-o", tmp_path / output)
        assert status == 2 and "a rotation" in err and not (tmp_path / output).exists()
    assert cli("convert", source, "-o", tmp_path / output, "--drop-config").status == 0


@pytest.mark.parametrize(
    "flags",
    [
        "--to f4E2M1FN --exclude *norm*",
        "--to bf16 --select *k_proj*",
        "--exclude *norm*",
        "--exclude *_scale --drop-scales",
        "--drop-axis",
    ],
)
def test_part_of_a_model_is_not_written_with_its_configuration(cli, folder, tmp_path, flags):
    source = folder(MXFP8 | {"model.norm.weight": np.ones(64, "f4")}, COMPRESSED)
    command = ["convert", source, "-o", tmp_path / "out", *flags.split()]
    status, _, err = cli(*command)
    assert status == 2 and "--drop-config" in err and not (tmp_path / "out").exists()
    status, out, _ = cli(*command, "--drop-config")
    assert status == 0 and "transformers" not in out
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["model.safetensors"]


def test_a_repeated_conversion_blames_the_folder_that_exists(cli, folder, convert, tmp_path):
    source = folder({f"{FC}.weight": FROM_FP8})
    convert(source, "--to", "f4E2M1FN")
    status, _, err = cli("convert", source, "-o", tmp_path / "out", "--to", "f4E2M1FN")
    assert status == 2 and "it has model.safetensors already" in err


def test_a_very_long_key_does_not_stall_the_search_for_a_rotation(folder, convert):
    arrays, _, _ = convert(folder(MXFP8, COMPRESSED | {"_rotation" * 100_000 + "!": 1}), "--to", "f32")
    assert list(arrays) == [f"{FC}.weight"]
