"""`generate --design` and `--scale-rule`."""

import json
import shutil

import numpy as np
import pytest

from support.field_converters import Encoder
from support.outside import ROOT
from support.suites import arrays, files, names, perfect_results

FP4 = "--select", "f32-to-mxf4E2M1FN-*"
TWO_CASES = "--select", "f32-to-mxf4E2M1FN-[gz]*"


def manifest(suite):
    return json.loads((suite / "manifest.json").read_text())


def assert_expects(suite, encoder):
    """In finite blocks: each rule has its own scale for an infinity, and the encoder has one for all."""
    for name in set(names(suite)) - {"f32-to-mxf4E2M1FN-constant"}:
        codes, scales = encoder(arrays(suite / name / "inputs.npz")["arg0"], "f4E2M1FN")
        expected, finite = arrays(suite / name / "expected.npz"), np.repeat(scales != 255, 32, axis=-1)
        assert np.array_equal(expected["out0_scale"][scales != 255], scales[scales != 255]), name
        assert np.array_equal(expected["out0"][finite], codes[finite]), name


def test_a_preset_gives_the_expected_values(suite):
    assert_expects(suite(*FP4, "--design", "ocp"), Encoder(rule="floor"))


def test_the_scale_rule_overrides_that_one_choice_of_a_file(cli, tmp_path):
    (tmp_path / "mine.toml").write_text('scale_rule = "ceil"\nnegative_zero = "lost"\nlowest_scale = 94\n')
    flags = "--design", tmp_path / "mine.toml", "--scale-rule", "rceil"
    outcome = cli("generate", "-o", tmp_path / "suite", *FP4, *flags)
    assert outcome.out.endswith("mine.toml, scale rule rceil\n")
    assert_expects(tmp_path / "suite", Encoder(rule="rceil", negative_zero=False, lowest_scale=94))


def test_naming_tosa_changes_no_byte(suite):
    released = files(suite(*TWO_CASES))
    assert files(suite(*TWO_CASES, "--design", "tosa")) == released
    assert files(suite(*TWO_CASES, "--scale-rule", "tosa")) == released


@pytest.mark.parametrize("selection", ["f32-to-mxint8-zeros", "mxint8-to-f32-scales"])
def test_the_manifest_has_the_current_version_and_the_design(suite, selection):
    written = manifest(suite("--select", selection, "--scale-rule", "floor"))
    assert (written["format_version"], written["design"]) == (3, {"scale_rule": "floor"})


def test_a_stored_suite_with_a_design_still_verifies(cli, tmp_path):
    stored = ROOT / "tests/stored/v2/suite-ocp"
    assert cli("verify", stored, perfect_results(stored, tmp_path)).status == 0


@pytest.mark.parametrize("design", [{"rounding": "sideways"}, {"colour": 1}, "ocp", [], None])
def test_a_damaged_design_is_a_damaged_suite(cli, tmp_path, design):
    suite = shutil.copytree(ROOT / "tests/stored/v2/suite-ocp", tmp_path / "suite")
    (suite / "manifest.json").write_text(json.dumps(manifest(suite) | {"design": design}))
    outcome = cli("verify", suite, tmp_path)
    assert outcome.status == 2 and "is damaged" in outcome.err and "design" in outcome.err


def test_an_unknown_design_writes_nothing(cli, tmp_path):
    outcome = cli("generate", "-o", tmp_path / "suite", "--design", "opc")
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert "ocp" in outcome.err
