"""The diagnosis, judged on public libraries and on an OCP converter that shares no code with it."""

import pytest

import tosa_mx
from support.designs import as_decoder, as_encoder, blocks_that_differ, decoding, encoding, unseen_blocks
from support.field_converters import Encoder, with_one_lane_of
from support.real_converters import DECODERS, ENCODERS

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
