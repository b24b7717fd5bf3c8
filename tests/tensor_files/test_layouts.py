"""Each layout of MX tensors is decoded, and every other scheme is left whole."""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.checkpoints import BF16, E8M0, FP4, FP8, gguf_tensors, mx, nibbles, save, stored, write_gguf
from support.outside import ROOT, library, reference_data
from support.tensor_cases import read_x, write_safetensors
from tosa_mx.support.errors import UsageError

PUBLISHED = ROOT / "tests/tensor_files/published"  # see tools/write_checkpoints.py
(W4, S4, FROM_FP4), (W8, S8, FROM_FP8) = mx(FP4), mx(FP8)
POWERS = S8.view(E8M0).astype("f4")
ONE, NORM = np.array(0.3, "f4"), np.linspace(1, 2, 64, dtype="f4")

LAYOUTS = {
    "weight-packed": ({"weight_packed": nibbles(W4), "weight_scale": S4}, FROM_FP4),
    "mlx": ({"weight": nibbles(W4).view("u4"), "scales": S4}, FROM_FP4),
    "fp4-in-int8": ({"weight": nibbles(W4).view("i1"), "scale": S4.view(E8M0)}, FROM_FP4),
    "fp4-scale-inv": ({"weight": nibbles(W4).view("i1"), "weight_scale_inv": S4.view(E8M0)}, FROM_FP4),
    "scale-inv": ({"weight": W8, "weight_scale_inv": S8}, FROM_FP8),
    "f32-scale-inv": ({"weight": W8, "weight_scale_inv": POWERS}, FROM_FP8),
    "f32-scales": ({"weight": W8, "weight_scale": POWERS}, FROM_FP8),
    "bf16-scales": ({"weight": W8, "scale": POWERS.astype(BF16)}, FROM_FP8),
}
NVFP4_SCALES = np.ones((4, 4), FP8)
SCHEMES = {
    "fp8-tile-scales": ({"weight": mx(FP8, (256, 128))[0], "scale": np.full((2, 1), ONE)}, "128x128 tile"),
    "nvfp4": ({"weight": nibbles(W4), "weight_scale": NVFP4_SCALES, "weight_scale_2": ONE}, "NVFP4"),
    "padded-scales": ({"weight": W8, "weight_scale": np.pad(S8, ((0, 124), (0, 2))).view(E8M0)}, "padding"),
    "per-tensor": ({"weight": W8, "weight_scale": ONE, "input_scale": ONE}, "whole tensor"),
    "per-row": ({"weight": W8.T.copy(), "weight_scale": NORM}, "each row"),
    "not-powers": ({"weight": W8, "weight_scale": POWERS * 1.5}, "not all powers of two"),
    "columns": ({"weight": W8.T.copy(), "weight_scale": S8.T.copy()}, "down the columns"),
    "mx-and-more": ({"weight": W8, "weight_scale": S8, "weight_global_scale": ONE}, "cannot apply"),
    "code-book": (
        {"weight_packed": nibbles(W4), "weight_scale": S4, "weight_codebook": W8[0]},
        "cannot apply",
    ),
    "gptq": ({"qweight": W8.view("i4"), "qzeros": W8[:1].view("i4"), "scales": NORM[None]}, "cannot apply"),
    "bitsandbytes": (
        {"weight": nibbles(W4), "weight.absmax": NORM, "weight.quant_map": NORM[:32]},
        "cannot apply",
    ),
    "bitsandbytes-in-bf16": ({"weight": nibbles(W4).view(BF16), "weight.absmax": NORM}, "cannot apply"),
    "quanto-int4": (
        {"weight._data._data": nibbles(W4), "weight._scale": POWERS, "weight._shift": POWERS},
        "separate scales",
    ),
    "swizzled": (
        {"_weight_qdata": mx(FP8, (128, 128))[0], "_weight_scale": np.ones((32, 16), E8M0)},
        "in another shape, so they may be swizzled",
    ),
    "hqq": ({"W_q": nibbles(W4), "scale": NORM, "zero": NORM}, "separate scales"),
    "too-few-scales": (
        {"weight_blocks": nibbles(W4).reshape(8, 16), "weight_scales": S4[0]},
        "separate scales",
    ),
}


def layer(arrays):
    return {f"fc.{name}": array for name, array in arrays.items()}


@pytest.fixture
def convert(cli, tmp_path):
    """Returns the file written, and what was printed."""

    def call(source, name, *flags):
        status, out, err = cli("convert", source, "-o", tmp_path / name, *flags)
        assert (status, err) == (0, "")
        return tmp_path / name, out

    return call


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_decoded_under_the_plain_name_and_copied_as_it_is(convert, tmp_path, name):
    arrays, weights = LAYOUTS[name]
    source = save(tmp_path / "in.safetensors", layer(arrays))
    copy, _ = convert(source, "copy.safetensors")
    assert stored(copy) == stored(source)
    assert stored(convert(source, "kept.safetensors", "--to", "f32", "--keep", "fc.weight")[0]) == stored(
        source
    )
    for path in (source, copy, convert(source, "copy.npz")[0]):
        decoded, _ = convert(path, "out.safetensors", "--to", "f32")
        assert stored(decoded) == {"fc.weight": ("F32", [4, 64], weights.tobytes())}


def test_a_layout_becomes_ours_bit_for_bit(convert, tmp_path):
    source = save(tmp_path / "in.safetensors", layer(LAYOUTS["mlx"][0]))
    assert stored(convert(source, "out.safetensors", "--to", "f4E2M1FN")[0]) == {
        "fc.weight": ("F4", [4, 64], nibbles(W4).tobytes()),
        "fc.weight_scale": ("F8_E8M0", [4, 2], S4.tobytes()),
    }


@pytest.mark.parametrize("to", ["bf16", "f4E2M1FN"])
@pytest.mark.parametrize("name", SCHEMES)
def test_another_scheme_is_left_whole_and_named(convert, tmp_path, name, to):
    arrays, scheme = SCHEMES[name]
    source = save(tmp_path / "in.safetensors", layer(arrays) | {"norm.weight": NORM})
    result, out = convert(source, "out.safetensors", "--to", to)
    assert all(stored(result)[each] == stored(source)[each] for each in layer(arrays))
    assert scheme in out and "--from" not in out and f"converted 1 of {len(arrays) + 1}" in out


def test_what_other_libraries_wrote_decodes_as_they_decode_it(convert):
    library("safetensors")
    decodings = np.load(PUBLISHED / "decoded.npz")
    assert len(decodings) == 10
    for name, weights in decodings.items():
        result, _ = convert(PUBLISHED / f"{name}.safetensors", "w.npy", "--to", "f32")
        np.testing.assert_array_equal(np.load(result), weights, name, strict=True)


@pytest.mark.parametrize(
    ("name", "scheme"),
    [
        ("compressed-tensors-nvfp4a16", "NVFP4"),
        ("compressed-tensors-w4a16", "each row"),
        ("compressed-tensors-w8a16", "cannot apply"),
        ("compressed-tensors-fp8_dynamic", "each row"),
        ("mlx-nvfp4", "NVFP4"),
        ("mlx-affine", "cannot apply"),
        ("transformers-f32", "not all powers of two"),
        ("transformers-tiles", "2x64 tile"),
    ],
)
def test_other_schemes_as_their_libraries_wrote_them(convert, name, scheme):
    source = PUBLISHED / f"{name}.safetensors"
    before = stored(source)
    result, out = convert(source, "out.safetensors", "--to", "bf16")
    assert stored(result) == before and scheme in out


@pytest.mark.parametrize(
    ("values", "scales"),
    [
        *[
            ("a.fc.weight", f"a.fc.{name}")
            for name in (
                *(
                    "scale_weight",
                    "qscale_weight",
                    "weights_scaling_factor",
                    "weightScale",
                    "w_sf",
                    "alpha",
                    "s",
                ),
                *("weight._scale", "weight_quantizer._amax", "quantizer.scale", "dequant_multiplier", "SCB"),
            )
        ],
        ("fc.weight._data", "fc.weight._scale"),
        ("fc._weight_qdata", "fc._weight_scale"),
        ("experts.w13_weight", "experts.w13_scale"),
        ("experts.gate_up_proj", "experts.gate_up_proj_scale_inv"),
        ("experts.0.weight", "experts.scales"),
        ("params/fc/kernel", "params/fc/kernel_scale"),
        ("params/fc/kernel", "quant/params/fc/scale"),
        ("fc.weight", "scales.fc.weight"),
        ("fc.weight", "scales.fc"),
        ("fc.weight", "fc_scale"),
        ("fc.weight", "global_scale"),
        ("w", "w_s"),
        ("w", "scale"),
        ("w", "amax"),
        ("w_fp8", "w_descale"),
        ("a", "sfa"),
        ("model.fc.weight", "fc.weight_scale"),
        ("attn.q_proj.weight", "attn.qkv_scale"),
        ("fc/kernel/qvalue", "fc/kernel/m"),
    ],
)
def test_any_sign_of_scales_is_enough(convert, tmp_path, values, scales):
    source = save(tmp_path / "in.safetensors", {values: W8, scales: ONE})
    result, out = convert(source, "out.safetensors", "--to", "bf16")
    assert stored(result) == stored(source) and repr(scales) in out


@pytest.mark.parametrize("shape", [(), (1,), (4,), (4, 1), (4, 2), (4, 4), (1, 1)])
@pytest.mark.parametrize(
    ("values", "scales"),
    [
        ("q", "s"),
        ("weight", "delta"),
        ("fc.0", "fc.1"),
        ("l.q.weight", "l.qkv_scale"),
        ("a.weight", "b.c.step"),
    ],
)
def test_the_shape_of_scales_is_a_sign_too(convert, tmp_path, values, scales, shape):
    source = save(tmp_path / "in.safetensors", {values: W8, scales: np.full(shape, ONE)})
    result, out = convert(source, "out.safetensors", "--to", "bf16")
    assert stored(result) == stored(source) and repr(scales) in out


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("name", ["alpha", "s.0", "model.quantum", "a.delta"])
def test_one_odd_scalar_may_serve_many_weights(convert, tmp_path, name, shape):
    arrays = {
        "a.q.weight": W8,
        "a.k.weight": W8,
        "b.weight": W8,
        name: np.full(shape, ONE),
        "logit_scale": ONE,
    }
    source = save(tmp_path / "in.safetensors", arrays)
    result, out = convert(source, "out.safetensors", "--to", "f32")
    assert stored(result) == stored(source) and out.count(f"may have separate scales, {name!r}") == 3


def test_several_odd_scalars_are_a_sign_if_there_is_one_for_each_weight_and_else_refused(
    cli, convert, tmp_path
):
    arrays = {"q.0": W8, "q.1": W8, "q.2": W8, "s.0": ONE, "s.1": ONE}
    source = save(tmp_path / "in.safetensors", arrays)
    status, _, err = cli("convert", source, "-o", tmp_path / "out.npz", "--to", "f16")
    assert status == 2 and "may have scales among 's.0', 's.1'" in err
    assert "converted 3 of 3" in convert(source, "out.npz", "--to", "f16", "--exclude", "s.*")[1]
    _, out = convert(save(source, arrays | {"s.2": ONE}), "out.npz", "--to", "f16")
    assert "converted 0 of" in out and "left s.1 alone: it goes with 'q.1'" in out


@pytest.mark.parametrize("shape", [(), (4,), (4, 1), (4, 2)])
@pytest.mark.parametrize(
    "name", ["quant.model.fc.weight", "steps.fc.weight", "model.fc.step.weight", "model.fc_s.weight"]
)
def test_scales_named_like_their_weight_are_a_sign(convert, tmp_path, name, shape):
    arrays = {"model.fc.weight": W8, name: np.full(shape, ONE)}
    source = save(tmp_path / "in.safetensors", arrays | {"model.head.weight": W8})
    result, out = convert(source, "out.safetensors", "--to", "bf16")
    assert all(stored(result)[each] == stored(source)[each] for each in arrays) and "converted 1 of 3" in out


@pytest.mark.parametrize("scales", [{"alpha": ONE}, {"other.delta": POWERS}, {"q.a.weight": NORM[:4]}])
def test_a_copy_keeps_the_signs_of_its_source(convert, tmp_path, scales):
    copy, _ = convert(save(tmp_path / "in.safetensors", {"a.weight": W8, **scales}), "copy.npz")
    assert "converted 0 of 2" in convert(copy, "out.npz", "--to", "bf16")[1]


@pytest.mark.parametrize("factor", ["global_scale", "model.per_tensor_scale", "weight_global_scale"])
def test_a_global_scale_stops_all_the_mx_weights_below_it(convert, tmp_path, factor):
    arrays = {f"model.{fc}.{name}": array for fc in "ab" for name, array in LAYOUTS["mlx"][0].items()}
    source = save(tmp_path / "in.safetensors", arrays | {factor: ONE})
    assert stored(convert(source, "out.safetensors", "--to", "bf16")[0]) == stored(source)


def test_the_scales_of_float_weights_are_not_quantised(convert, tmp_path):
    source = save(tmp_path / "in.safetensors", {"w": FROM_FP8, "w_scale": NORM, "other": NORM})
    result = stored(convert(source, "out.safetensors", "--to", "mxint8")[0])
    assert all(result[name] == stored(source)[name] for name in ("w", "w_scale"))


def test_the_reason_is_given_for_the_weights_not_for_their_settings(convert, tmp_path):
    arrays = layer({"axis": np.array(1, "i4"), **SCHEMES["hqq"][0]})
    _, out = convert(save(tmp_path / "in.safetensors", arrays), "out.npz", "--to", "f16")
    assert "fc.axis alone: it goes with 'fc.W_q'" in out and "the scales of 'fc.W_q'" in out


def test_scales_that_fit_packed_values_are_not_called_padded(convert, tmp_path):
    arrays = layer({"codes": np.ones((128, 64), "u1"), "sf": np.ones((128, 4), E8M0)})
    _, out = convert(save(tmp_path / "in.safetensors", arrays), "out.npz", "--to", "f16")
    assert "cannot apply" in out and "swizzled" not in out


def test_a_layout_is_copied_to_files_that_cannot_hold_its_two_arrays(cli, convert, tmp_path):
    arrays, weights = LAYOUTS["mlx"]
    source = save(tmp_path / "in.safetensors", layer(arrays))
    copy, _ = convert(source, "copy.gguf")
    assert np.array_equal(np.load(convert(copy, "w.npy", "--to", "f32")[0]), weights)
    assert cli("convert", source, "-o", tmp_path / "words.npy", "--select", "fc.weight").status == 2
    words, _ = convert(source, "words.npy", "--select", "fc.weight", "--drop-scales")
    assert np.array_equal(np.load(words), arrays["weight"])


@pytest.mark.parametrize("scales", [{}, {"w_scale": S8[:1]}, {"w_scale": POWERS}])
def test_a_listing_reports_a_tensor_that_is_not_as_recorded(cli, tmp_path, scales):
    type_ = "tensor<4x64x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f8E4M3FN>>"
    np.savez(tmp_path / "in.npz", w=W8.view("u1"), __type__w=type_, norm=NORM, **scales)
    status, out, err = cli("inspect", tmp_path / "in.npz")
    assert status == 2 and "norm" in out and "'w_scale'" in err
    assert cli("inspect", tmp_path / "in.npz", "--compare").status == 2
    assert cli("inspect", tmp_path / "in.npz", "norm").status == 0


def test_a_false_sign_is_overcome_in_a_file_of_its_own(cli, convert, tmp_path):
    source = save(tmp_path / "in.safetensors", {"q": W8, "s": POWERS})
    assert cli("convert", source, "-o", tmp_path / "q.npz", "--select", "q", "--drop-scales").status == 0
    assert np.array_equal(np.load(convert(tmp_path / "q.npz", "q.npy", "--to", "f32")[0]), W8.astype("f4"))


@pytest.mark.parametrize(
    "others",
    [
        {},
        {"a.fc.bias": NORM[:4], "a.norm.scale": NORM, "logit_scale": ONE, "a.layer_scale": NORM},
        {"a.layer_scale": NORM[:4], "a.gamma": NORM[:4], "rope.inv_freq": NORM[:4], "step": np.array(7)},
        {"a.fc2.weight": W8, "a.fc2.weight_scale": ONE, "a.k_scale": ONE},
        {"a.fc.lora_A.weight": NORM, "a.ln_1.scale": NORM, "b.fc.weight": NORM, "b.fc.scale": ONE},
        {"a.fc.lora_B": POWERS, "a.gate.weight": POWERS, "a.mask": POWERS, "a.table": W8[:, :2]},
        {"b.weight": W8, "temperature": ONE, "c.weight": W8, "d.weight": W8, "model_ema.decay": ONE},
        {"a.fc_norm.weight": NORM[:4], "a.fc.bn.weight": NORM[:4], "a.fc.prelu.weight": ONE[None]},
        {"a.fc.1.weight": NORM[:4], "a.fc.post.weight": NORM[:4], "a.fc.post.bias": NORM[:4]},
        {"teacher.a.fc.weight": FROM_FP8, "b.global_scale": ONE, "b.weight": NORM},
    ],
)
def test_plain_fp8_is_converted(convert, tmp_path, others):
    result, _ = convert(
        save(tmp_path / "in.safetensors", {"a.fc.weight": W8, **others}), "o.npz", "--to", "f32"
    )
    assert np.array_equal(np.load(result)["a.fc.weight"], W8.astype("f4"))


def test_the_scale_of_a_layers_input_does_not_stop_its_mx_weights(convert, tmp_path):
    source = save(tmp_path / "in.safetensors", layer({"weight": W8, "weight_scale": S8, "input_scale": ONE}))
    assert np.array_equal(np.load(convert(source, "out.npz", "--to", "f32")[0])["fc.weight"], FROM_FP8)


def test_scales_in_the_metadata_are_a_sign(cli, convert, tmp_path):
    library("safetensors.numpy").save_file({"w": W8}, tmp_path / "in.safetensors", {"w.scale": "0.3"})
    copy, out = convert(tmp_path / "in.safetensors", "out.safetensors", "--to", "f32")
    assert "metadata, under 'w.scale'" in out
    status, _, err = cli("convert", copy, "-o", tmp_path / "out.npz")
    assert status == 2 and "without the metadata that may hold its scales, 'w.scale'" in err


def test_a_model_is_not_given_values_whose_scales_may_be_in_the_metadata(tmp_path):
    library("safetensors.numpy").save_file({"x": W8}, tmp_path / "in.safetensors", {"x.scale": "0.3"})
    with pytest.raises(UsageError, match="metadata"):
        read_x(tmp_path / "in.safetensors", (4, 64), "f32")


def test_dropping_the_scales_does_not_make_the_values_plain(cli, tmp_path):
    source = save(tmp_path / "in.safetensors", {"w": W8, "w_scale": ONE})
    result = tmp_path / "out.safetensors"
    flags = ["--to", "f32", "--exclude", "w_scale"]
    status, _, err = cli("convert", source, "-o", result, *flags)
    assert status == 2 and "--drop-scales" in err and not result.exists()
    out = cli("convert", source, "-o", result, *flags, "--drop-scales").out
    assert stored(result) == {"w": stored(source)["w"]}
    assert "converted 0 of 1 tensor to f32; excluded 1" in out


@pytest.mark.parametrize(
    ("arrays", "type_", "weights"),
    [
        ({"w": nibbles(W4), "w_scale": S4}, "f4E2M1FN", FROM_FP4),
        ({"w": W8.view("u1"), "w_scale_inv": POWERS}, "f8E4M3FN", FROM_FP8),
        ({"w": W8.view("i1"), "w_scale": S8}, "mxint8", W8.view("i1") / 64 * POWERS.repeat(32, axis=1)),
    ],
)
def test_following_the_hint_works(cli, convert, tmp_path, arrays, type_, weights):
    source = save(tmp_path / "in.safetensors", arrays)
    assert (
        "name their type with --from" in cli("convert", source, "-o", tmp_path / "out.npz", "--to", "f32").err
    )
    assert np.array_equal(np.load(convert(source, "w.npy", "--to", "f32", "--from", type_)[0]), weights)


def test_tensors_that_we_recorded_apart_are_joined_only_on_request(convert, tmp_path):
    types = {"__type__w": "tensor<4x64xf8E4M3FN>", "__type__w_scale": "tensor<4x2xf8E8M0FNU>"}
    np.savez(tmp_path / "in.npz", w=W8.view("u1"), w_scale=S8, **types)
    hint = re.search(r"--from \w+", convert(tmp_path / "in.npz", "out.npz", "--to", "f32")[1])[0]
    assert np.array_equal(
        np.load(convert(tmp_path / "in.npz", "w.npy", "--to", "f32", *hint.split())[0]), FROM_FP8
    )


def test_gguf_nvfp4_keeps_its_second_factor(convert, tmp_path):
    blocks = np.random.default_rng(0).integers(0, 100, (4, 36), "u1")
    source = write_gguf(tmp_path / "in.gguf", {"fc.weight": ("NVFP4", blocks), "fc.scale": ONE[None]})
    result, out = convert(source, "out.gguf", "--to", "f32")
    assert gguf_tensors(result) == gguf_tensors(source) and "NVFP4, not MX" in out
    result, out = convert(source, "out.npz", "--to", "f32")
    assert np.array_equal(np.load(result)["fc.weight"], blocks) and "bytes are written as ui8" in out


def test_one_odd_tensor_blocks_no_other(cli, convert, tmp_path):
    arrays = layer(SCHEMES["padded-scales"][0]) | {"w": W8, "w_scale": S8}
    source = save(tmp_path / "in.safetensors", arrays)
    assert np.array_equal(np.load(convert(source, "out.npz", "--to", "f32")[0])["w"], FROM_FP8)
    status, out, err = cli("inspect", source)
    assert status == 0 and "block-scaled f8E4M3FN" in out and "padding to 128x4" in err
    status, out, err = cli("inspect", source, "--compare", "--to", "mxint8")
    assert status == 0 and "1 tensor, 8 blocks" in out and "left out 'fc.weight', as it has separate" in err
    write_safetensors(source, x=("C64", [4], bytes(32)), b=("F32", [64], NORM.tobytes()))
    assert "bytes are written as ui8" in convert(source, "out.npz", "--to", "f64")[1]
    np.savez(tmp_path / "cut.npz", w=S8, __type__w="tensor<4x64xf8E4M3FN>", b=NORM)
    assert np.array_equal(np.load(convert(tmp_path / "cut.npz", "b.npy", "--select", "b")[0]), NORM)


ARRAYS = st.dictionaries(
    st.sampled_from(["", "_scale", "_scale_inv", "_scale_2", "_packed", "_blocks", "_scales", ".absmax"]),
    st.builds(
        np.ones,
        st.lists(st.sampled_from([0, 1, 2, 4, 16, 32, 64]), max_size=3),
        st.sampled_from([FP8, E8M0, BF16, "u1", "i1", "u4", "f4"]),
    ),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ARRAYS, st.sampled_from(["f32", "f4E2M1FN"]))
def test_no_mixture_of_arrays_loses_its_scales(cli, tmp_path, arrays, to):
    source = save(tmp_path / "in.safetensors", {f"w{name}": array for name, array in arrays.items()})
    status, _, err = cli("convert", source, "-o", tmp_path / "out.safetensors", "--to", to)
    if status:
        assert status == 2 and re.search("codes or numbers|no tensor (can be quantised|is left)", err)
        return
    before, after = stored(source), stored(tmp_path / "out.safetensors")
    if to == "f32" and before.get("w", [None])[0] == "F8_E4M3" and after["w"][0] == "F32":
        assert not any("scale" in name for name in after)


def test_a_model_takes_any_layout_and_never_half_a_tensor(tmp_path):
    path = save(tmp_path / "a.safetensors", {"x_packed": nibbles(W4), "x_scale": S4})
    assert np.array_equal(read_x(path, (4, 64), "mx:f4E2M1FN").data, W4.view("u1"))
    for scales in (ONE, S8):
        with pytest.raises(UsageError, match="scales"):
            read_x(save(tmp_path / "b.safetensors", {"x": W8, "x_scale_inv": scales}), (4, 64), "f32")


@pytest.mark.parametrize("to", ["f32", "bf16", "f4E2M1FN"])
@pytest.mark.parametrize(
    ("case", "scheme", "others"),
    [("fp8-tile-scales", "128x128 tile", 0), ("nvfp4", "NVFP4", 0), ("padded-scales", "padding", 1)],
)
def test_the_reference_cases_that_are_not_mx(cli, convert, tmp_path, case, scheme, others, to):
    source = reference_data(f"cases/checkpoints/{case}/in.safetensors")
    before = stored(source)
    if to == "f4E2M1FN" and not others:  # nothing can be quantised
        status, _, err = cli("convert", source, "-o", tmp_path / "out.safetensors", "--to", to)
        assert status == 2 and scheme in err
        return
    result, out = convert(source, "out.safetensors", "--to", to)
    assert scheme in out and sum(stored(result).get(name) != before[name] for name in before) == others


def test_the_reference_case_of_gguf(convert):
    source = reference_data("cases/checkpoints/gguf-nvfp4/in.gguf")
    before = gguf_tensors(source)
    result, out = convert(source, "out.gguf", "--to", "f32")
    assert gguf_tensors(result) == before and "NVFP4" in out


@pytest.mark.parametrize(
    "case", ["weight-packed", "mlx", "fp4-in-int8", "scale-inv", "scales-in-other-shard"]
)
def test_the_reference_cases_decode(convert, case):
    library("safetensors")
    folder = reference_data(f"cases/checkpoints/{case}")
    found = np.load(convert(folder, "out.npz", "--to", "f32")[0])
    assert all(np.array_equal(found[name], weights) for name, weights in np.load(folder / "want.npz").items())
