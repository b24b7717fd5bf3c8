"""A model is not given a tensor without a factor that is stored beside it."""

import numpy as np
import pytest

import tosa_mx
from support.checkpoints import FP8, mx, save_shards, write_gguf
from support.tensor_cases import read_x, type_of
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import Wanted, fit_inputs, read_given_inputs, read_inputs

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*lacks the scales")

VALUES, SCALES, WEIGHTS = mx(FP8)
CODES, FACTOR = VALUES.view("u1"), np.array(0.3, "f4")
W = Wanted(("w",), type_of((4, 64), "mx:f8E4M3FN"))


@pytest.fixture(params=["file", "memory"])
def read(request, save):
    def call(wanted, **arrays):
        return read_inputs(save(**arrays), wanted) if request.param == "file" else fit_inputs(arrays, wanted)

    return call


@pytest.mark.parametrize(
    "name", ["w_scale_2", "w_scale2", "w_global_scale", "global_scale", "w.tensorScale", "w_zero_point"]
)
def test_a_second_factor_must_be_an_input_too(read, name):
    arrays = {"w": CODES, "w_scale": SCALES, name: FACTOR}
    with pytest.raises(UsageError, match=f"'w' has scales that no input takes, '{name}'"):
        read([W], **arrays)
    w, factor = read([W, Wanted((name,), type_of((), "f32"))], **arrays)
    assert (w.data.tobytes(), w.scales.tobytes(), factor.data) == (CODES.tobytes(), SCALES.tobytes(), FACTOR)


def test_codes_and_scales_that_are_two_inputs_need_their_second_factor(read):
    wanted = [
        Wanted(("w",), type_of((4, 64), "f8E4M3FN")),
        Wanted(("w_scale",), type_of((4, 2), "f8E8M0FNU")),
    ]
    with pytest.raises(UsageError, match="'w_scale_2'"):
        read(wanted, w=CODES, w_scale=SCALES, w_scale_2=FACTOR)


@pytest.mark.parametrize("name", ["w_scale", "w_scale_inv"])
def test_fp8_in_memory_is_not_decoded_without_its_scale(name):
    with pytest.raises(UsageError, match=f"no input takes, '{name}'"):
        fit_inputs({"w": VALUES, name: FACTOR}, [Wanted(("w",), type_of((4, 64), "f32"))])
    (bare,) = fit_inputs({"w": VALUES, name: FACTOR}, [Wanted(("w",), type_of((4, 64), "f8E4M3FN"))])
    assert bare.data.tobytes() == CODES.tobytes()


@pytest.mark.parametrize("name", ["w_amax", "w_scale_expected", "w_unscaled", "scale", "scale_1", "w_zp"])
def test_what_only_may_be_a_factor_is_refused_too(read, name):
    with pytest.raises(UsageError, match=f"'w' would be read without '{name}'.*--exclude"):
        read([W], w=CODES, w_scale=SCALES, **{name: FACTOR})


@pytest.mark.parametrize("name", ["scale", "softmax_scale", "w_max", "alpha", "head.scale"])
def test_fp8_is_not_widened_beside_what_may_be_its_scale(save, name):
    arrays, wanted = (
        {"w": CODES, "__type__w": "tensor<4x64xf8E4M3FN>"},
        [Wanted(("w",), type_of((4, 64), "f32"))],
    )
    with pytest.raises(UsageError, match=f"'w' would be read without '{name}'"):
        read_inputs(save(**arrays, **{name: FACTOR}), wanted)
    assert np.array_equal(read_inputs(save(**arrays), wanted)[0].data, VALUES.astype("f4"))


@pytest.mark.parametrize(("taken", "spare"), [("w_zp", "w_scale"), ("w_scale", "w_zero_point")])
def test_a_model_that_takes_bare_integers_needs_none_of_their_factors(read, taken, spare):
    wanted = [Wanted(("w",), type_of((4, 64), "i8")), Wanted((taken,), type_of((), "f32"))]
    assert read(wanted, w=CODES.view("i1"), **{taken: FACTOR, spare: FACTOR})[1].data == FACTOR


@pytest.mark.parametrize("prefix", ["", "output_"])
def test_the_intermediates_of_deprecated_casts_feed_another_model(read, prefix):
    types = {"data": ((4, 64), "f8E4M3FN"), "scale": ((4, 2), "f8E8M0FNU")}
    kept = {"data": CODES, "scale": SCALES, "data_0": CODES[::-1], "scale_1": SCALES[::-1]}
    arrays = {prefix + name: array for name, array in kept.items()}
    arrays |= {f"__type__{prefix}{name}": str(type_of(*types[name.split("_")[0]])) for name in kept}
    wanted = [Wanted((prefix + name,), type_of(*types[name])) for name in types]
    assert [each.data.tobytes() for each in read(wanted, **arrays)] == [CODES.tobytes(), SCALES.tobytes()]


def test_the_scales_of_other_things_are_ignored(read):
    others = {"v": CODES, "v_scale": SCALES, "v_scale_2": FACTOR, "input_scale": FACTOR, "expected": WEIGHTS}
    assert read([W], w=CODES, w_scale=SCALES, **others)[0].scales.tobytes() == SCALES.tobytes()


def test_a_tensor_that_we_made_is_whole():
    w = tosa_mx.to_block_scaled(WEIGHTS, "f8E4M3FN")
    assert fit_inputs({"w": w, "global_scale": FACTOR}, [W])[0].scales.tobytes() == w.scales.tobytes()


def test_the_factor_may_be_given_as_a_file_of_its_own(save):
    path = save(w=CODES, w_scale=SCALES, w_scale_2=FACTOR)
    wanted = [W, Wanted(("w_scale_2",), type_of((), "f32"))]
    for own_files in ({0: path}, {1: path}):
        assert read_given_inputs(wanted, own_files, path, 1000, may_lack_some=False)[1].data == FACTOR


def test_leaving_the_factor_out_works(cli, save, tmp_path):
    path = save(x=CODES, x_scale=SCALES, x_scale_2=FACTOR)
    assert (
        cli("convert", path, "-o", tmp_path / "less.npz", "--exclude", "x_scale_2", "--drop-scales").status
        == 0
    )
    assert read_x(tmp_path / "less.npz", (4, 64), "mx:f8E4M3FN").scales.tobytes() == SCALES.tobytes()


def test_a_factor_in_another_shard_or_in_gguf(tmp_path):
    folder = save_shards(tmp_path / "in", {"x": VALUES, "x_scale": SCALES}, {"x_scale_2": FACTOR})
    for path in (folder, folder / "model-00001-of-00002.safetensors"):
        with pytest.raises(UsageError, match="'x_scale_2'"):
            read_x(path, (4, 64), "mx:f8E4M3FN")
    tensors = {"fc.weight": ("MXFP4", np.zeros((4, 34), "u1")), "fc.scale": FACTOR[None]}
    with pytest.raises(UsageError, match=r"'fc\.scale'"):
        read_inputs(
            write_gguf(tmp_path / "in.gguf", tensors),
            [Wanted(("fc.weight",), type_of((4, 64), "mx:f4E2M1FN"))],
        )
