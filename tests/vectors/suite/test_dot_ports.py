"""Dot-product units with an addend, a fixed length, batches, f16 results or no scales."""

import json
import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.outside import ROOT, program
from support.suites import arrays, cases, files, names, perfect_results, verdicts

FP4 = "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32"
BARE = "dot-f8E4M3FN-f8E5M2-to-f32"
STORED = ROOT / "tests/stored/v3"
STORED_FLAGS = {
    "hex": ["--length=8", "--addend", "--batch"],
    "npz": ["--length=8", "--addend", "--batch"],
    "arm": ["--batch"],
}


def numbers(given, name):
    """The values of an operand in an npz of FP4 blocks."""
    values = given[name].view(ml_dtypes.float4_e2m1fn).astype(float)
    return values * np.repeat(2.0 ** (given[f"{name}_scale"].view(np.uint8) - 127.0), 32, -1)


def run_unit(unit, suite, results):
    for name in names(suite):
        given = arrays(suite / name / "inputs.npz")
        (results / name).mkdir(parents=True)
        out = unit(numbers(given, "arg0"), numbers(given, "arg1"), given.get("arg2"))
        np.savez(results / name / "outputs.npz", out0=out.astype(np.float32))
    return results


def listed(cli, *flags):
    return [line.split()[0] for line in cli("generate", "--list", *flags).out.splitlines()]


@pytest.mark.parametrize(
    ("glob", "count", "example"),
    [
        ("dot-*", 72, FP4),
        ("dot-mx*-to-f32-*", 36, FP4),
        ("dot-*f8E5M2-to-f32-*", 6, "dot-mxint8-mxf8E5M2-to-f32"),
        ("dot-*f16-*", 36, "dot-mxint8-mxint8-to-bf16"),
        ("dot-*-to-f16-*", 36, "dot-mxint8-mxint8-to-f16"),
        ("dot-f*", 50, BARE),
        ("dot-f8E5M2-f8E5M2-to-f16-*", 1, "dot-f8E5M2-f8E5M2-to-f16"),
    ],
)
def test_a_glob_selects_other_dot_products_only_if_it_matches_no_basic_one(cli, glob, count, example):
    found = {"-".join(name.split("-")[:5]) for name in listed(cli, f"--select={glob}")}
    assert len(found) == count and example in found


def test_exclude_leaves_cases_out_of_a_suite_and_out_of_its_verification(cli, suite, tmp_path):
    everything = listed(cli, f"--select={FP4}-*")
    rest = listed(cli, f"--select={FP4}-*", "--exclude=*-large-*")
    assert rest == [name for name in everything if "-large-" not in name] != everything
    folder = suite(f"--select={FP4}-shape-1x1*")
    shutil.rmtree(perfect_results(folder, tmp_path) / f"{FP4}-shape-1x1x96")
    assert cli("verify", folder, tmp_path).status == 1
    assert cli("verify", folder, tmp_path, "--exclude=*-1x1x96").status == 0
    assert "leaves none" in cli("verify", folder, tmp_path, "--exclude=*").err


@pytest.mark.parametrize("flag", ["--length=32", "--addend", "--batch"])
def test_the_flags_are_refused_for_casts(cli, flag):
    outcome = cli("generate", "--list", flag)
    assert outcome.status == 2 and "for dot products" in outcome.err


@pytest.mark.parametrize(
    "keywords", [{"length": 0}, {"length": 2.0}, {"length": True}, {"length": 1 << 20}, {"addend": "no"}]
)
def test_a_bad_keyword_is_refused(keywords):
    with pytest.raises(tosa_mx.Error, match=next(iter(keywords))):
        tosa_mx.verify(print, FP4, **keywords)


@pytest.mark.parametrize("length", [4, 32, 40])
def test_the_expected_result_is_the_addend_plus_the_first_elements(cli, suite, tmp_path, length):
    def unit(a, b, c):
        assert a.shape[-1] == -(-length // 32) * 32
        return c + a[..., :length] @ b[..., :length].swapaxes(1, 2)

    folder = suite(f"--select={FP4}-batch-*", f"--length={length}", "--addend", "--batch")
    assert cli("verify", folder, run_unit(unit, folder, tmp_path)).status == 0
    assert not list(folder.glob("*/model.mlir"))


@pytest.mark.parametrize("name", [FP4, "dot-mxint8-mxint8-to-f32"])
def test_the_spare_lanes_of_a_short_block_keep_a_negative_zero(suite, name):
    folder = suite(f"--select={name}-shape-1x1x4", "--length=4")
    given = arrays(folder / f"{name}-shape-1x1x4/inputs.npz")
    a, b = (
        tosa_mx.from_block_scaled(
            tosa_mx.BlockScaled(
                given[key].view(np.uint8),
                given[f"{key}_scale"].view(np.uint8),
                "f4E2M1FN" if name == FP4 else "mxint8",
            )
        )
        for key in ("arg0", "arg1")
    )
    assert (a * b)[..., 4:].view(np.uint32).tolist() == [[[0x80000000] * 28]]


def test_a_failure_shows_its_batch_and_its_addend(cli, suite, tmp_path):
    def forgets_later_addends(a, b, c):
        return a @ b.swapaxes(1, 2) + c * (np.arange(len(c)) == 0)[:, None, None]

    folder = suite(f"--select={FP4}-batch-broadcast-2x5x2x32", "--length=32", "--addend", "--batch")
    results = run_unit(forgets_later_addends, folder, tmp_path)
    addend = arrays(folder / names(folder)[0] / "inputs.npz")["arg2"]
    (case,) = verdicts(cli, folder, results)[1].values()
    failure = case["first_failure"]
    assert not case["conforms"] and failure["index"][0] == 1
    assert float(failure["lines"][0]["input"]["value"]) == addend[tuple(failure["index"])]
    for format in ("text", "junit"):
        text = cli("verify", folder, results, f"--format={format}").out
        assert "in batch 1" in text and f"addend   {failure['lines'][0]['input']['hex']}" in text


def test_the_bound_is_about_the_sum_with_its_addend(cli, suite, tmp_path):
    folder = suite(f"--select={FP4}-batch-*", "--length=32", "--addend", "--batch")
    results = run_unit(lambda a, b, c: (c + a @ b.swapaxes(1, 2)) * (1 + 2**-20), folder, tmp_path)
    assert cli("verify", folder, results).status == 1
    assert cli("verify", folder, results, "--require=spec").status == 0


@pytest.mark.parametrize("name", [FP4, BARE, "dot-f8E5M2-f8E5M2-to-bf16"])
def test_a_model_gives_the_expected_result(cli, suite, tmp_path, name):
    folder = suite(f"--select={name}-batch-*x96", f"--select={name}-shape-3x[24]x*[34]", "--batch")
    for case in names(folder):
        (tmp_path / case).mkdir()
        paths = folder / case / "model.mlir", folder / case / "inputs.npz"
        assert cli("run", *paths, "-o", tmp_path / case / "outputs.npz").status == 0
    assert cli("verify", folder, tmp_path).status == 0


@pytest.mark.parametrize(
    "flags",
    [
        ["--select=dot-mxint8-mxint8-to-f16-shape-1x1x96"],
        ["--select=dot-f4E2M1FN-f4E2M1FN-to-f32-shape-1x1x96"],
        [f"--select={FP4}-shape-1x1x16", "--length=16"],
        [f"--select={FP4}-shape-1x1x96", "--addend"],
    ],
)
def test_a_case_that_tosa_lacks_has_no_model_and_is_not_for_arm(cli, suite, flags):
    assert {path.name for path in suite(*flags).glob("*/*")} == {"inputs.npz", "expected.npz"}
    assert "can hold none" in cli("generate", "--list", "--layout=arm", *flags).err


@pytest.mark.parametrize("layout", STORED_FLAGS)
def test_a_stored_suite_is_what_is_written_today_and_verifies(cli, tmp_path, layout):
    stored, flags = STORED / f"suite-dot-{layout}", [f"--layout={layout}", *STORED_FLAGS[layout]]
    flags += [f"--select={name}" for name in names(stored)]
    for _ in range(2):  # the second replaces the first
        assert cli("generate", "-o", tmp_path / "new", *flags).status == 0
    assert cases(tmp_path / "new") == cases(stored) and files(tmp_path / "new").keys() == files(stored).keys()
    assert json.loads((tmp_path / "new/manifest.json").read_text())["format_version"] == 3
    assert cli("verify", stored, perfect_results(stored, tmp_path / "results")).status == 0


@pytest.mark.parametrize("key", ["fixed_length", "addend", "batch", "broadcast"])
@pytest.mark.parametrize("value", [False, "yes"])
def test_a_damaged_entry_is_a_clear_error(cli, tmp_path, key, value):
    suite = shutil.copytree(STORED / "suite-dot-hex", tmp_path / "suite")
    manifest = json.loads((suite / "manifest.json").read_text())
    manifest["cases"][0][key] = value
    (suite / "manifest.json").write_text(json.dumps(manifest))
    outcome = cli("verify", suite, tmp_path)
    assert outcome.status == 2 and "is damaged" in outcome.err


def test_the_example_bench_takes_an_addend_and_batches(cli, suite, tmp_path):
    program("iverilog")
    example = ROOT / "examples/dot_product"
    flags = "--length=64", "--addend", "--batch", "--layout=hex", f"--design={example / 'design.toml'}"
    folder = suite(f"--select={FP4}-batch-*x5x*", *flags)
    subprocess.run(["sh", example / "simulate.sh", folder, tmp_path], check=True)
    assert cli("verify", folder, tmp_path).status == 0


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        (FP4, {"length": 4, "addend": True}),
        ("dot-mxint8-mxint8-to-f16", {"length": 40, "addend": True, "batch": True}),
        (BARE, {"length": 16}),
    ],
)
def test_a_function_gets_the_ports_that_were_asked_for(name, keywords):
    batches = set()

    def unit(*operands):
        a, _, *addend = operands
        assert isinstance(a, tosa_mx.BlockScaled) == ("mx" in name)
        assert a.shape[-1] == {4: 32, 40: 64, 16: 16}[keywords["length"]]
        batches.add(a.shape[0])
        result = tosa_mx.Design().matmul_t(*operands, to=name.rpartition("-")[2])
        assert [(c.shape, c.dtype) for c in addend] == [(result.shape, result.dtype)] * ("addend" in keywords)
        return result

    assert tosa_mx.verify(unit, name, **keywords)
    assert (batches != {1}) == ("batch" in keywords)


@pytest.mark.slow
@pytest.mark.parametrize("addend", [[], ["--addend"]])
def test_a_suite_of_the_longest_rows_can_be_verified(cli, suite, tmp_path, addend):
    selected = [f"--select=dot-mxf8E5M2-mxf8E5M2-to-f32-{case}" for case in ("step-rounding", "class-pairs")]
    folder = suite(*selected, "--length=16384", "--layout=hex", *addend)
    assert cli("verify", folder, perfect_results(folder, tmp_path)).status == 0
