"""Dot-product cases through `generate` and `verify`."""

import json
import shutil

import numpy as np
import pytest

from support import dot_checks, dot_oracle
from support.dot_units import IntegerUnit
from support.outside import ROOT
from support.suites import arrays, cases, files, names, perfect_results, verdicts
from tosa_mx import BlockScaled
from tosa_mx.designs.accumulator import dot_products

NARROW = "dot-mxf4E2M1FN-mxint8-to-f32"
STORED = ROOT / "tests/stored/v2"
LAYOUTS = ["npz", "arm", "hex"]


def operands(folder):
    given = arrays(folder / "inputs.npz")
    types = {"arg0": "f4E2M1FN", "arg1": "mxint8"}
    return [
        BlockScaled(given[name].view(np.uint8), given[f"{name}_scale"].view(np.uint8), types[name])
        for name in types
    ]


def run_unit(unit, suite, results):
    for name in names(suite):
        (results / name).mkdir(parents=True)
        np.savez(results / name / "outputs.npz", out0=unit(*operands(suite / name)))
    return results


def test_only_a_glob_with_dot_in_it_selects_them(cli):
    assert "dot-" not in cli("generate", "--list", "--select=*").out
    assert "'dot'" in cli("generate", "--list", "--select=*-cancel").err
    listed = cli("generate", "--list", "--select=DOT*-cancel").out.splitlines()
    assert len(listed) == 72 and any(line.startswith(f"{NARROW}-cancel ") for line in listed)


def test_a_target_keeps_the_dot_products_that_it_runs(cli):
    target = "--profiles=pro_fp", "--extensions=mx_common,mx_int8"
    outcome = cli("generate", "--list", "--select=dot-mxint8-*-cancel", *target)
    assert outcome.out.split()[0] == "dot-mxint8-mxint8-to-f32-cancel" and outcome.out.count("\n") == 1


def test_the_files_hold_the_exact_product_and_the_model_runs_on_them(cli, suite, tmp_path):
    folder = suite(f"--select={NARROW}-cancel") / f"{NARROW}-cancel"
    assert cli("run", folder / "model.mlir", folder / "inputs.npz", "-o", tmp_path / "out.npz").status == 0
    wanted = dot_oracle.matrix_product(*operands(folder), "f32")
    for path in (folder / "expected.npz", tmp_path / "out.npz"):
        assert arrays(path)["out0"].view(np.uint32).tolist() == wanted


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dot-mxf8E5M2-mxf4E2M1FN-to-f32", "dot-mxf6E2M3FN-mxf6E3M2FN-to-bf16"])
def test_every_case_equals_python_integers(name):
    assert all(agrees for _, agrees in dot_checks.against_integers(name).values())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dot-mxf4E2M1FN-mxf4E2M1FN-to-bf16", "dot-mxf8E5M2-mxf6E2M3FN-to-f32"])
def test_the_vectors_expose_whatever_other_data_does(name):
    exposed = dot_checks.exposures(name)
    assert [pair for pair, (_, by_other_data) in exposed.items() if by_other_data] == []
    assert sum(by_vectors for by_vectors, _ in exposed.values()) >= len(exposed) - 3  # E2M1 has no NaN or Inf


@pytest.mark.parametrize("name", ["dot-mxf8E5M2-mxf8E4M3FN-to-f32", NARROW])
def test_each_product_of_finite_codes_is_in_each_lane(name):
    product = dot_products()[name]
    (a, b), _ = next(case for case in dot_checks.cases(name) if case.stimulus.name == "products").tensors(0)
    for operand in (a, b):
        format = operand.format
        finite = {code for code in range(1 << format.bits) if np.isfinite(format.value_of(code))}
        assert all(set(lane) == finite for lane in operand.data[0].T.tolist()), product


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stored_suite_is_what_is_written_today_and_verifies(cli, tmp_path, layout):
    stored, flags = (
        STORED / f"suite-dot-{layout}",
        ["--design", STORED / "accumulator.toml", "--layout", layout],
    )
    for _ in range(2):  # the second replaces the first
        assert cli("generate", "-o", tmp_path / "new", "--select", *names(stored), *flags).status == 0
    assert cases(tmp_path / "new") == cases(stored) and files(tmp_path / "new").keys() == files(stored).keys()
    assert json.loads((tmp_path / "new/manifest.json").read_text())["format_version"] == 3
    assert cli("verify", stored, perfect_results(stored, tmp_path / "results")).status == 0


def test_a_saved_design_makes_a_suite_that_the_unit_passes(cli, suite, tmp_path):
    unit, selection = IntegerUnit(kept=17, group=16, rounding="zero"), f"--select={NARROW}-[cdgot]*"
    results = run_unit(unit, suite(selection), tmp_path / "first")
    outcome = cli("verify", suite(selection), results, "--save-design", tmp_path / "unit.toml")
    assert outcome.status == 1 and "keeps 16 bits" in outcome.out and "groups of 16" in outcome.out
    flags = f"--select={NARROW}-[gr]*", "--seed=3", "--design", tmp_path / "unit.toml"
    assert cli("generate", "-o", tmp_path / "next", *flags).status == 0
    assert (
        cli("verify", tmp_path / "next", run_unit(unit, tmp_path / "next", tmp_path / "second")).status == 0
    )


def test_a_failure_shows_the_products_behind_it(cli, suite, tmp_path):
    def lane_3_is_dead(products, a, b):
        products[..., 3::32] = 0

    folder = suite(f"--select={NARROW}-lanes")
    results = run_unit(IntegerUnit(quirk=lane_3_is_dead), folder, tmp_path)
    text = cli("verify", folder, results).out
    assert "row 3 of arg0 times row 0 of arg1" in text and "block 0, lane 3: 0x2 (1 * 2^" in text
    (case,) = verdicts(cli, folder, results)[1].values()
    assert (case["conforms"], case["faults"]) == (False, [["lanes_left_out=3"]])
    assert case["first_failure"]["index"] == [0, 3, 0]
    assert f'classname="{NARROW}"' in cli("verify", folder, results, "--format=junit").out


def test_a_test_set_is_also_held_to_the_limits_on_variance_and_bias(cli, suite, tmp_path):
    """Each result is off by 2^-9 of its sum of magnitudes, where 2^-7 is allowed."""

    def biased(a, b):
        products = IntegerUnit().products(a, b)
        return (products.sum(axis=2) + abs(products).sum(axis=2) / 512).astype(np.float32)[None]

    folder = suite(f"--select={NARROW}-set-[23]", f"--select={NARROW}-gaussian-2")
    found = verdicts(cli, folder, run_unit(biased, folder, tmp_path))[1]
    assert [case["reason"].partition("differ, ")[2] for case in found.values()] == [
        "0 beyond the tolerance",
        "0 beyond the tolerance; the errors break the limit on variance",
        "0 beyond the tolerance; the errors break the limits on variance and bias",
    ]
    assert [case["conforms"] for case in found.values()] == [True, False, False]


def test_a_missing_or_misshapen_result_fails_its_case(cli, suite, tmp_path):
    folder = suite(f"--select={NARROW}-gaussian-[12]")
    results = run_unit(lambda a, b: np.zeros((2, 3), np.float32), folder, tmp_path)
    shutil.rmtree(results / f"{NARROW}-gaussian-1")
    status, found = verdicts(cli, folder, results)
    missing, misshapen = (case["reason"] for case in found.values())
    assert status == 1 and "is missing" in missing and "1x12x15" in misshapen


@pytest.mark.parametrize(
    "change",
    [
        {"dot_product": "dot-f32"},
        {"length": 33},
        {"length": 64},
        {"length": 1 << 40},
        {"shape": [3, 3]},
        {"shape": [1, "3", 3]},
        {"test_set": 6},
        {"digest": "0"},
    ],
)
def test_a_damaged_entry_is_a_clear_error(cli, tmp_path, change):
    suite = shutil.copytree(STORED / "suite-dot-hex", tmp_path / "suite")
    manifest = json.loads((suite / "manifest.json").read_text())
    manifest["cases"][0] |= change
    (suite / "manifest.json").write_text(json.dumps(manifest))
    outcome = cli("verify", suite, tmp_path)
    assert outcome.status == 2 and "is damaged" in outcome.err


def test_the_saved_design_counts_the_cases_without_a_result(cli, suite, tmp_path):
    folder = suite(f"--select={NARROW}-gaussian-[12]")
    shutil.rmtree(perfect_results(folder, tmp_path) / f"{NARROW}-gaussian-1")
    cli("verify", folder, tmp_path, "--save-design", tmp_path / "unit.toml")
    assert "# 1 case had no usable result" in (tmp_path / "unit.toml").read_text()
