"""The diagnosis, judged on public libraries and on an OCP converter that shares no code with it."""

import tomllib

import numpy as np
import pytest

import tosa_mx
from support.designs import as_decoder, as_encoder, blocks_that_differ, decoding, encoding, unseen_blocks
from support.field_converters import Encoder, with_one_lane_of
from support.real_converters import DECODERS, ENCODERS
from tosa_mx.designs import annotated

FP4 = "f4E2M1FN"
OCP = Encoder(rule="floor", zero_block_scale=127, infinity_saturates=True, symmetric=True)
MAIN_LIBRARIES = [name for name in ENCODERS if name.startswith(("torchao", "gfloat", "gguf", "mlx"))]


def saved(report, tmp_path):
    report.design.save(tmp_path / "found.toml")
    return tosa_mx.Design(tmp_path / "found.toml")


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN_LIBRARIES)
def test_the_saved_design_encodes_as_the_library(name, tmp_path):
    library = ENCODERS[name]
    for source in library.plain_types:
        for value_type in library.value_types:
            function, conversion = as_encoder(library.convert, value_type), encoding(source, value_type)
            design = saved(tosa_mx.verify(function, conversion), tmp_path)
            assert tosa_mx.verify(function, conversion, design, seed=1), conversion
            assert not blocks_that_differ(design, library.convert, unseen_blocks(source, 2), value_type), (
                conversion
            )


@pytest.mark.slow
@pytest.mark.parametrize("name", DECODERS)
def test_the_saved_design_decodes_as_the_library(name, tmp_path):
    library = DECODERS[name]
    for result in library.plain_types:
        for value_type in library.value_types:
            function, conversion = as_decoder(library.convert, result), decoding(value_type, result)
            design = saved(tosa_mx.verify(function, conversion), tmp_path)
            assert tosa_mx.verify(function, conversion, design, seed=1), conversion


@pytest.mark.parametrize("value_type", [FP4, "f8E4M3FN", "mxint8"])
def test_an_ocp_converter_passes_and_an_added_fault_alone_is_named(value_type):
    def diagnoses(encoder):
        report = tosa_mx.verify(as_encoder(encoder, value_type), encoding("f32", value_type), "ocp")
        return {case["diagnosis"] for case in report.as_dict()["cases"] if not case["exact"]}

    truncating, away = (Encoder(**OCP.departures, rounding=mode) for mode in ("toward-zero", "ties-away"))
    assert diagnoses(OCP) == set()
    assert diagnoses(truncating) == {"matches rounding toward zero"}
    assert diagnoses(away) == {"matches ties rounded away from zero"}
    (sentence,) = diagnoses(with_one_lane_of(OCP, away, 7))
    assert "lane 7" in sentence and "ties rounded away from zero" in sentence and "scale" not in sentence


SMALL_DOT = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"


def test_a_saved_design_states_only_what_was_measured(tmp_path):
    encoder = as_encoder(Encoder(rounding="ties-away", zero_block_scale=127), FP4)
    design = saved(tosa_mx.verify(encoder, encoding("f32", FP4)), tmp_path)
    text = (tmp_path / "found.toml").read_text()
    assert tomllib.loads(text) == {"zero_block_scale": 127, "encode": {"rounding": "ties-away"}}
    assert text.startswith("# Fitted to 1 conversion, where it gives every result.") and "guess" not in text
    assert design.cast(np.float32([2.5]), "i8").tolist() == [2]


def test_guesses_are_marked_and_come_last(tmp_path):
    design = tosa_mx.Design(rounding="upward", sticky_bits=3, accumulator={"rounding": "downward"})
    annotated(design, ["7 blocks are unexplained."], {"rounding"}).save(tmp_path / "found.toml")
    lines = (tmp_path / "found.toml").read_text().splitlines()
    assert lines[0] == "# 7 blocks are unexplained."
    *of_casts, of_dot_products = (line for line in lines if line[:1].isalpha())
    assert of_casts == ["sticky_bits = 3", 'rounding = "upward"  # only a guess']
    assert of_dot_products.startswith('rounding = "downward"') and "guess" not in of_dot_products


def test_ocp_holds_a_dot_product_to_the_bound_alone_and_says_so():
    def unit(a, b):
        x, y = (tosa_mx.from_block_scaled(each, "f32") for each in (a, b))
        with np.errstate(all="ignore"):
            return np.cumsum(x[:, :, None] * y[:, None], axis=-1)[..., -1]

    report = tosa_mx.verify(unit, SMALL_DOT, "ocp")
    assert report and "held only to TOSA's bound" in str(report)
    assert report.as_dict()["design"] == {"accumulator": {"sum": "any"}}
    assert report.as_dict()["coverage"][SMALL_DOT]["left_open"] == ["sum"]
    assert report.design.accumulator["sum"] == "sequence"
    assert not tosa_mx.verify(lambda a, b: np.zeros_like(unit(a, b)), SMALL_DOT, "ocp")


def test_a_rounding_for_casts_is_not_reported_for_a_dot_product():
    def zeros(a, b):
        return np.zeros((1, a.shape[1], b.shape[1]), np.float32)

    report = tosa_mx.verify(zeros, SMALL_DOT, tosa_mx.Design(rounding="toward-zero"))
    assert report.as_dict()["design"] == {}
    assert "rounding applies only to casts" in report.as_dict()["design_notes"][0]
    assert str(report).startswith("note: rounding applies only to casts")
