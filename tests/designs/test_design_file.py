"""Designs as users write them, save them and get them wrong."""

import copy
import json
import pickle
import re
import runpy
import tomllib

import numpy as np
import pytest

from support.outside import ROOT
from tosa_mx import BlockScaled, Design
from tosa_mx.designs import PRESETS, accumulator, annotated, conversions, unused_choices
from tosa_mx.designs.converter import KEYS
from tosa_mx.support.errors import UsageError

TEXT = 'scale_rule = "floor"\nlowest_scale = 94\n\n[encode]\nrounding = "toward-zero"\n'
EVERY_CONVERSION = [*conversions().values(), *accumulator.dot_products().values()]
CLEAN = Design(scale_rule="floor", lowest_scale=94, encode={"rounding": "toward-zero"})


def loaded(tmp_path, data):
    path = tmp_path / "design.toml"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return Design(path)


def block(*values):
    return np.pad(np.float32(values), (0, 32 - len(values)))


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.strip(), TEXT.replace('"', "'")]
)
def test_a_file_reads_however_an_editor_saved_it(tmp_path, text):
    assert loaded(tmp_path, text) == CLEAN


def test_an_empty_file_is_tosa(tmp_path):
    assert loaded(tmp_path, "# nothing\n") == Design() == Design("tosa", rounding="ties-even")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('scale_rul = "floor"', "unknown key 'scale_rul'; did you mean scale_rule?"),
        ('rounding = "nearest"', 'rounding cannot be \'nearest\'; it is "ties-even", "ties-away"'),
        ("rounding = true", "rounding cannot be True"),
        ("lowest_scale = 256", "a whole number from 0 to 255"),
        ("lowest_scale = 1.5", "a whole number from 0 to 255"),
        ("scale_rule = nan", "a number from 1 to 2"),
        ('scale_offset = "any"', "scale_offset cannot be 'any'"),
        ("maximum_without = [32]", "a list of lanes from 0 to 31"),
        ('scale_meanings = { 256 = "zero" }', "a table such as"),
        ("scale_rule = floor", "is not valid TOML"),
        ("a = " + "[" * 5000, "is not valid TOML"),
        ('[encoder]\nrounding = "upward"', "the table 'encoder' matches no conversion"),
        ('[decode]\nscale_rule = "floor"', "scale_rule has no bearing on the conversions"),
        ("[encode.f32]\nlowest_scale = 1", "unknown key 'f32'"),
        ("bits = 13", "put it in the [accumulator] table"),
        ('[accumulator]\nscale_rule = "floor"', "put it above the [accumulator] table"),
        ('[accumulator]\nsum = "any"\nzero = "ieee"', 'zero has no effect while sum is "any"'),
        ("accumulator = 3", "accumulator"),
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        ("#" * (1 << 20) + "\n", "larger than the limit"),
        ("".join(f'["{"*" * (n % 50 + 1)}{"?" * (n // 50)}"]\n' for n in range(501)), "at most 500 tables"),
        ("".join(f'[accumulator."{n}"]\n' for n in range(501)), "at most 500 tables"),
        ("a." * 100_000 + "a = 1", "a key of over 32 parts"),
        ("""'a' . "\\"" .""" * 50_000 + "a = 1", "a key of over 32 parts"),
        ('scale_rule = "any"\nscale_from = "any"\noverflow = "any"', "over 256 ways"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"design\.toml.*{re.escape(message)}"):
        loaded(tmp_path, text)


def test_a_name_that_is_neither_lists_the_presets(tmp_path):
    with pytest.raises(UsageError, match="no file and no preset; the presets are tosa, ocp, torchao-floor"):
        Design("torchao")
    with pytest.raises(UsageError, match="cannot read"):
        Design(tmp_path)


@pytest.mark.parametrize("name", PRESETS)
def test_a_design_survives_a_file_json_and_a_copy(name, tmp_path):
    design = Design(name, tie_window=5e-7, maximum_without=[7], accumulator={"sum": "sequence"})
    design.save(tmp_path / "saved.toml", ["a remark\nrounding = 'upward'"])
    assert Design(tmp_path / "saved.toml") == design == Design(json.loads(json.dumps(design.as_dict())))
    assert copy.deepcopy(design) == design == pickle.loads(pickle.dumps(design))


def test_a_later_table_overrides_an_earlier_one_and_a_keyword_overrides_all():
    narrow, wide = {"*-to-mxf4*": {"rounding": "upward"}}, {"encode": {"rounding": "toward-zero"}}

    def code(design):
        return design.to_block_scaled(block(6, 0.6), "f4E2M1FN").values[1]

    assert (code(Design(wide | narrow)), code(Design(narrow | wide))) == (2, 1)
    assert code(Design(narrow | wide, rounding="away-from-zero")) == 2


def test_a_keyword_that_is_a_table_adds_to_the_table():
    design = Design("gguf", encode={"rounding": "upward"})
    assert design.as_dict()["encode"] == PRESETS["gguf"]["encode"] | {"rounding": "upward"}


def test_a_keyword_may_be_a_numpy_number():
    assert Design(lowest_scale=np.uint8(94), scale_rule=np.float32(1.5)).as_dict() == {
        "lowest_scale": 94,
        "scale_rule": 1.5,
    }


def test_the_stored_file_means_what_it_meant():
    path = ROOT / "tests/stored/v1/design.toml"
    design = Design(path)
    assert (design.scale_rule_bracket, design.nan_scale) == ((1.6171875, 1.625), "any")
    # The step is at 1.625, so 6.5 takes the scale 2. The byte is 7 low, and 1.25 is a tie.
    mx = design.to_block_scaled(np.stack([block(6.5, -2.5, -0.1), block(), block(2.0**-40)]), "f4E2M1FN")
    assert mx.scales.ravel().tolist() == [121, 127, 87]
    assert mx.values[:, :3].tolist() == [[5, 11, 0], [0, 0, 0], [0, 0, 0]]
    assert design.from_block_scaled(mx)[0, :2].tolist() == [3 / 64, -1.5 / 64]


def test_the_manual_has_the_current_key_tables_and_every_preset():
    pages = runpy.run_path(str(ROOT / "tools/key_tables.py"))["pages"]()
    stale = [path.name for path, text in pages.items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run tools/key_tables.py"
    manual = "".join(pages.values())
    assert [name for name in (*KEYS, *accumulator.KEYS, *PRESETS) if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("table", [KEYS, accumulator.KEYS], ids=["converter", "accumulator"])
def test_a_row_refers_only_to_keys_and_values_that_exist(table):
    for key in table.values():
        assert {*key.needs, *key.moves_with} <= table.keys() - {key.name}
        for values in key.wording.keys() - {...}:
            for value in values if isinstance(values, tuple) else (values,):
                assert key.read(value) == value


@pytest.mark.parametrize(
    ("document", "note"),
    [
        ({"log2_of": "ratio"}, 'log2_of has no effect while log2_type = "exact"'),
        (
            {"encode": {"bias_error_wraps": True}},
            "bias_error_wraps in [encode] has no effect while bias_error = 0",
        ),
        ({"*-to-mxint8": {"negative_zero": "lost"}}, "on the types that its table covers"),
        ({"scale_rule": "floor", "encode": {"scale_rule": "ceil"}}, "a later table overrides it"),
        ({"rounding": "upward"}, "rounding applies only to casts"),
    ],
)
def test_a_key_without_effect_is_accepted_and_pointed_out(document, note):
    (found,) = unused_choices(Design(document), EVERY_CONVERSION)
    assert note in found


@pytest.mark.parametrize("name", PRESETS)
def test_every_key_of_a_preset_has_an_effect(name):
    assert list(unused_choices(Design(name), conversions().values())) == []


def test_an_open_choice_about_casts_is_not_taken_for_one_about_dot_products():
    released = json.loads((ROOT / "tests/stored/v2/suite-ocp/manifest.json").read_text())["design"]
    assert list(unused_choices(Design(released), EVERY_CONVERSION)) == []


def test_a_saved_accumulator_has_a_line_for_each_choice_and_no_other():
    example = ROOT / "examples/designs/h100_fp8.toml"
    written, saved = (
        [line.partition("#")[0].strip() for line in text.splitlines()]
        for text in (example.read_text(), str(Design(example)))
    )
    assert saved == written


def test_a_saved_accumulator_shows_its_widths_and_marks_its_guesses():
    design = Design(accumulator={"sum": "aligned", "terms": {"length": 4, "type": "f16"}})
    text = str(annotated(design, [], {"accumulator.cut", "accumulator.terms.type"}))
    assert re.findall(r"(\w+) = .* # only a guess", text) == ["cut", "type"]
    assert "bits = 25" in text and "group = 32" in text and Design(tomllib.loads(text)) == design


@pytest.mark.parametrize(
    ("value_type", "bits"),
    [
        ("f8E4M3FN", [0x46F63857, 0x42D3AD00, 0x0B2DA752, 0x048C6355]),
        ("mxint8", [0x43619CBF, 0x3D3818E9, 0x073A1760, 0x00CDFA7A]),
    ],
)
def test_a_stored_design_with_sums_of_sums_keeps_its_meaning(value_type, bits):
    """The bits are those of the H100's kernels, as `support.kernels` imitates them."""
    codes = np.arange(4 * 96).reshape(2, 1, 2, 96) * 37 % 251 % 127 | np.arange(96) % 3 // 2 * 128
    scales = np.uint8([[[[120, 131, 124], [2, 3, 4]]], [[[127, 119, 133], [100, 110, 120]]]])
    a, b = (BlockScaled(*each, value_type) for each in zip(codes.astype(np.uint8), scales, strict=True))
    results = Design(ROOT / "tests/stored/v3/sums_of_sums.toml").matmul_t(a, b)
    assert results.view(np.uint32).ravel().tolist() == bits


def test_a_keyword_replaces_an_open_sum_and_drops_the_keys_that_it_idles():
    assert Design("ocp").accumulator == {"sum": "any"}
    assert Design("ocp", accumulator={"zero": "positive"}).accumulator == {"zero": "positive"}
    aligned = Design(accumulator={"sum": "aligned", "bits": 13, "zero": "ieee"})
    assert Design(aligned, accumulator={"sum": "blocks"}).accumulator == {"sum": "blocks", "zero": "ieee"}
    assert Design(aligned, accumulator={"sum": "any"}).accumulator == {"sum": "any"}
