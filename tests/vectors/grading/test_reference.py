"""A unit is held to the user's own reference, from Python and from folders of results."""

import json
import shutil
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import tosa_mx

ENCODING, DOT = "f8E5M2-to-mxf4E2M1FN", "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"
tosa = partial(tosa_mx.to_block_scaled, value_type="f4E2M1FN")
floor = partial(tosa, scale_rule="floor")


def truncates(x):
    top_halves = (x.view(np.uint32) >> 16).astype(np.uint16).view(ml_dtypes.bfloat16)
    return np.where(np.isnan(x), rounds(x), top_halves)


def rounds(x):
    with np.errstate(all="ignore"):
        return x.astype(ml_dtypes.bfloat16)


def with_quirk(cast):
    """No design turns -Inf, and nothing else, into 7."""
    return lambda x: np.where(x == -np.inf, ml_dtypes.bfloat16(7), cast(x))


def dot(a, b, factor=1):
    with np.errstate(all="ignore"):
        a, b = (tosa_mx.from_block_scaled(each, "f32").astype(np.float64)[0] for each in (a, b))
        return ((a @ b.T)[None] * factor).astype(np.float32)


def failing(report):
    return [case for case in report.as_dict()["cases"] if not case["exact"]]


def test_a_unit_with_the_bits_of_its_reference_passes_though_they_are_not_the_designs():
    assert not tosa_mx.verify(floor, ENCODING)
    report = tosa_mx.verify(floor, ENCODING, reference=floor)
    assert report and "against the reference" in str(report)
    assert report.design.scale_rule == "floor"
    assert report.as_dict()["coverage"][ENCODING]["lanes"]["covered"] == [[0, 31]]


def test_a_unit_with_the_designs_bits_fails_if_its_reference_has_others():
    report = tosa_mx.verify(rounds, "f32-to-bf16", reference=truncates)
    assert not report and report.as_dict()["reference"] == "truncates"
    assert report.design == tosa_mx.Design()
    assert tosa_mx.verify(rounds, "f32-to-bf16", reference=truncates, require="spec")


def test_what_the_design_leaves_open_is_decided_by_the_reference():
    design = tosa_mx.Design(rounding="any")
    assert tosa_mx.verify(truncates, "f32-to-bf16", design)
    assert not tosa_mx.verify(truncates, "f32-to-bf16", design, reference=rounds)


def test_the_diagnosis_leaves_out_what_unit_and_reference_share():
    unit = partial(
        tosa_mx.Design(scale_rule="floor", rounding="toward-zero").to_block_scaled, value_type="f4E2M1FN"
    )
    cases = failing(tosa_mx.verify(unit, ENCODING, reference=floor))
    assert cases and all(case["faults"] == [["toward-zero"]] for case in cases)


def test_a_reference_that_no_design_describes_gets_no_false_diagnosis():
    quirky = with_quirk(rounds)
    [case] = failing(tosa_mx.verify(rounds, "f32-to-bf16", reference=quirky))
    assert "the difference is not named" in case["diagnosis"] and case["symptoms"]
    assert not case["findings"] and case["conforms"]

    cases = failing(tosa_mx.verify(with_quirk(truncates), "f32-to-bf16", reference=quirky))
    assert cases and all("toward-zero" in names for case in cases for names in case["findings"])
    assert any(case["findings"] for case in cases)
    assert not any(case["faults"] for case in cases)


def test_conforming_still_means_within_the_tolerance():
    quirky = with_quirk(rounds)
    assert tosa_mx.verify(quirky, "f32-to-bf16", reference=quirky)
    report = tosa_mx.verify(quirky, "f32-to-bf16", reference=quirky, require="spec")
    assert not report and "the reference itself is beyond" in str(report)


@pytest.mark.parametrize("require", ["exact", "spec"])
def test_a_reference_that_returns_nothing_is_no_pass(require):
    report = tosa_mx.verify(rounds, "f32-to-bf16", reference=lambda x: None, require=require)
    assert not report and "the reference has no usable result" in str(report)


def test_a_reference_must_be_a_function():
    with pytest.raises(tosa_mx.Error, match="reference must be a function"):
        tosa_mx.verify(rounds, "f32-to-bf16", reference="ocp")


@pytest.mark.slow
def test_a_dot_product_is_held_to_its_reference():
    doubled = partial(dot, factor=2)
    report = tosa_mx.verify(doubled, DOT, reference=doubled)
    assert report and not all(case["conforms"] for case in report.as_dict()["cases"])
    assert not tosa_mx.verify(dot, DOT, reference=doubled)


def test_a_dot_product_is_diagnosed_against_its_reference(cli, tmp_path):
    """The unit rounds the exact sum toward zero, and the reference rounds it to nearest."""
    conversion, suite = "dot-mxf8E4M3FN-mxf8E4M3FN-to-bf16", tmp_path / "suite"
    cli("generate", "-o", suite, f"--select={conversion}-gaussian-[12]")
    for path in suite.glob("*/inputs.npz"):
        arrays = np.load(path)
        a, b = (
            arrays[name].view(ml_dtypes.float8_e4m3fn).astype(np.float64)[0]
            * 2.0 ** (arrays[f"{name}_scale"].view(np.uint8)[0].repeat(32, axis=1) - 127.0)
            for name in ("arg0", "arg1")
        )
        significands, exponents = np.frexp((a @ b.T)[None])
        for folder, to_integer in [("unit", np.trunc), ("reference", np.rint)]:
            (case := tmp_path / folder / path.parent.name).mkdir(parents=True)
            np.savez(case / "outputs.npz", out0=np.ldexp(to_integer(significands * 256), exponents - 8))
    status, out, _ = cli("verify", suite, tmp_path / "unit", "--against", tmp_path / "reference")
    assert status == 1 and "toward zero" in out
    # The other way round, the unit has the design's bits. These few sums leave its ties unsettled.
    status, out, _ = cli("verify", suite, tmp_path / "reference", "--against", tmp_path / "unit")
    assert status == 1 and "ties-even" in out and "toward zero" not in out


@pytest.fixture
def folders(cli, tmp_path):
    """Return a hex suite with a cast and a dot product, and two folders of its expected results."""
    suite, unit, reference = (tmp_path / name for name in ("suite", "unit", "reference"))
    cli("generate", "-o", suite, "--layout=hex", "--select=f32-to-bf16-random", f"--select={DOT}-gaussian-1")
    for expected in suite.glob("*/expected.hex"):
        for folder in (unit, reference):
            (folder / expected.parent.name).mkdir(parents=True)
            shutil.copy(expected, folder / expected.parent.name / "outputs.hex")
    return suite, unit, reference


def flip_a_bit(path):
    first, *rest = path.read_text().split()
    path.write_text("\n".join([f"{int(first, 16) ^ 1:x}", *rest, ""]))


@pytest.mark.parametrize("case", ["f32-to-bf16-random", f"{DOT}-gaussian-1"])
def test_against_takes_its_expected_bits_from_the_other_folder(cli, folders, case):
    suite, unit, reference = folders
    flip_a_bit(reference / case / "outputs.hex")
    status, out, _ = cli("verify", suite, unit, "--against", reference, "--format=json")
    report = json.loads(out)
    assert (status, report["reference"]) == (1, str(reference))
    assert [each["name"] for each in report["cases"] if not each["exact"]] == [case]

    flip_a_bit(unit / case / "outputs.hex")
    assert cli("verify", suite, unit)[0] == 1
    for format in ("text", "junit"):
        status, out, _ = cli("verify", suite, unit, "--against", reference, "--format", format)
        assert status == 0 and str(reference) in out


def test_a_reference_that_links_to_the_units_own_result_is_no_pass(cli, folders):
    suite, unit, reference = folders
    (link := reference / "f32-to-bf16-random/outputs.hex").unlink()
    link.symlink_to(unit / link.relative_to(reference))
    status, out, _ = cli("verify", suite, unit, "--against", reference)
    assert status == 1 and "are one file" in out


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("0\n")])
def test_a_missing_or_damaged_reference_result_is_no_pass(cli, folders, damage):
    suite, unit, reference = folders
    damage(reference / "f32-to-bf16-random/outputs.hex")
    status, out, _ = cli("verify", suite, unit, "--against", reference, "--require=spec")
    assert status == 1 and "the reference has no usable result" in out


def verify_against_a_copy(cli, tmp_path, glob, *flags_of_the_results):
    """Verify a suite with two copies of the expected results of one that was generated with other flags."""
    suite, other = tmp_path / "suite", tmp_path / "other"
    cli("generate", "-o", suite, "--select", glob)
    cli("generate", "-o", other, "--select", glob, *flags_of_the_results)
    for expected in other.glob("*/expected.npz"):
        expected.rename(expected.with_name("outputs.npz"))
    return cli("verify", suite, other, "--against", shutil.copytree(other, tmp_path / "reference"))


@pytest.mark.parametrize(
    "glob", ["f32-to-mxint8-*", "mxf4E2M1FN-to-f16-*", "f32-to-bf16-*", f"{DOT}-gaussian-*"]
)
def test_results_and_a_reference_that_were_both_made_for_another_seed_are_no_pass(cli, tmp_path, glob):
    status, out, _ = verify_against_a_copy(cli, tmp_path, glob, "--seed=1")
    assert status == 1 and "bear no relation" in out


BENCH_FAULTS = {
    "held in reset": np.zeros_like,
    "one result late": lambda results: np.roll(results, 1),
    "stuck on its first block": lambda results: np.resize(results.reshape(-1)[:32], results.shape),
}


@pytest.mark.parametrize("fault", BENCH_FAULTS)
@pytest.mark.parametrize("case", ["f32-to-bf16-random", "mxf8E4M3FN-to-f32-gaussian", f"{DOT}-random"])
def test_a_faulty_bench_that_ran_both_the_unit_and_the_reference_is_no_pass(cli, tmp_path, case, fault):
    cli("generate", "-o", suite := tmp_path / "suite", "--select", case)
    results = BENCH_FAULTS[fault](np.load(suite / case / "expected.npz")["out0"])
    for name in ("unit", "reference"):
        (tmp_path / name / case).mkdir(parents=True)
        np.savez(tmp_path / name / case / "outputs.npz", out0=results)
    status, out, _ = cli("verify", suite, tmp_path / "unit", "--against", tmp_path / "reference")
    assert status == 1 and "bear no relation" in out


def test_results_for_other_inputs_with_the_same_channel_means_are_no_pass(cli, tmp_path):
    old, new = np.random.default_rng(0).normal(size=(2, 8, 256)) + np.sin(np.arange(256))
    for name, weights in [("old", old), ("new", new)]:
        np.savez(inputs := tmp_path / "inputs.npz", weights=weights.astype(np.float32))
        cli("generate", "-o", tmp_path / name, "--inputs", inputs, "--select", "f32-to-mxf4E2M1FN-*")
    for expected in (stale := tmp_path / "old").glob("*/expected.npz"):
        expected.rename(expected.with_name("outputs.npz"))
    reference = shutil.copytree(stale, tmp_path / "reference")
    status, out, _ = cli("verify", tmp_path / "new", stale, "--against", reference)
    assert status == 1 and "bear no relation" in out


@pytest.mark.parametrize(
    ("glob", "choice"),
    [
        ("f32-to-mxint8-gaussian", "bias_error = -7"),
        ("f32-to-i8-random", 'rounding = "upward"'),
        ("i32-to-i8-random", 'overflow = "saturates"'),
        ("i8-to-f32-random", 'signedness = "inverted"'),
    ],
)
def test_a_reference_far_from_the_design_is_not_taken_for_a_stale_one(cli, tmp_path, glob, choice):
    (design := tmp_path / "design.toml").write_text(choice)
    assert verify_against_a_copy(cli, tmp_path, glob, "--design", design).status == 0
    assert cli("verify", tmp_path / "suite", tmp_path / "other").status == 1


def test_against_must_be_another_folder(cli, folders):
    suite, unit, _ = folders
    for other, words in [
        (unit / ".." / "unit", "is the folder being verified"),
        (suite, "is the suite"),
        (unit / "no", "not a folder"),
    ]:
        status, _, err = cli("verify", suite, unit, "--against", other)
        assert status == 2 and words in err
