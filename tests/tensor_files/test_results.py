"""Results get the same verdict from a file, a folder and a dict."""

import numpy as np
import pytest

import tosa_mx
from support.tensor_cases import type_of
from tosa_mx.support.errors import UsageError

PLAIN, SCALED = type_of((32,), "f32"), type_of((32,), "mx:f4E2M1FN")
ONES = {"x": np.ones(32, np.float32)}


def model_giving(type_):
    return tosa_mx.parse(f"""func.func @main(%x: {PLAIN}) -> {type_} {{
      %y = tosa.{"identity" if type_ == PLAIN else "cast"} %x : ({PLAIN}) -> {type_}
      return %y : {type_}
    }}""")


def scaled_ones(scale):
    """The code 2 means 1.0, so these results are ones only if their scale byte is 127."""
    return {"out0": np.full(32, 2, np.uint8), "out0_scale": np.uint8([scale]), "__type__out0": str(SCALED)}


@pytest.mark.parametrize("form", ["file", "folder", "dict"])
def test_a_block_scaled_result_is_not_read_without_its_scales(cli, save, tmp_path, form):
    results = save(**scaled_ones(130))
    if form == "dict":
        results = dict(np.load(results))
    elif form == "folder":
        (tmp_path / "results").mkdir()
        assert cli("convert", results, "-o", tmp_path / "results" / "out0.npy").status == 0
        results = tmp_path / "results"
    with pytest.raises(UsageError, match="is block-scaled, with scales in 'out0_scale'"):
        tosa_mx.compare(model_giving(PLAIN), results, inputs=ONES)


@pytest.mark.parametrize("read", [lambda path: path, lambda path: dict(np.load(path))], ids=["file", "dict"])
def test_a_lowered_model_takes_results_of_its_original_type(save, read):
    lowered = tosa_mx.lower(model_giving(SCALED))
    # A block of ones gets the scale 2^-2, and the code 6, which means 4.0.
    right = scaled_ones(125) | {"out0": np.full(32, 6, np.uint8)}
    assert tosa_mx.compare(lowered, read(save(**right)), inputs=ONES)
    assert not tosa_mx.compare(lowered, read(save(**right | {"out0_scale": np.uint8([126])})), inputs=ONES)
