import os
import subprocess
import sys
from pathlib import Path

import pytest

import tosa_mx
from support.suites import arrays, cases, files, names, perfect_results
from tools.pin_vectors import FOLDER, SAMPLE, SUITES, digest_lines, promised_bytes
from tosa_mx.vectors.suite import writing as suite_module

SMALL = ("--select", "mxf4E2M1FN-to-f16-*", "--select", "refuse-f32-to-mxint8-*")
REPIN = "the vectors have changed; if that is meant, run `python -m tools.pin_vectors`"


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=pytest.mark.slow) if x in ("arm", "hex") else x for x in SUITES]
)
def test_suites_have_the_pinned_digests(suite, name):
    folder = suite() if name == "npz" else suite(*SUITES[name])
    assert list(digest_lines(folder)) == (FOLDER / f"{name}.digests").read_text().splitlines(), REPIN


def promised_files(folder):
    return {path.relative_to(folder): promised_bytes(path) for path in folder.rglob("*") if path.is_file()}


def test_checked_in_sample_is_current_on_the_numpy_kernel_too(tmp_path):
    command = [
        sys.executable,
        "-m",
        "tosa_mx",
        "generate",
        "-o",
        tmp_path,
        *(f"--select={p}" for p in SAMPLE),
    ]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"TOSA_MX_KERNEL": "numpy"})
    assert promised_files(tmp_path) == promised_files(FOLDER / "sample"), REPIN


def test_default_suite_is_under_50_mb_even_in_whole_disk_blocks(suite):
    assert sum(-(-path.stat().st_size // 4096) * 4096 for path in suite().rglob("*")) < 50e6


def test_every_row_is_there_and_nothing_of_nvvm(suite):
    rows = {case.get("conversion") for case in cases(suite())} - {None}
    assert sum(row.startswith("deprecated") for row in rows) == 24
    assert sum(not row.startswith(("deprecated", "unsigned")) for row in rows) == 112
    assert all(case["purpose"] and "\n" not in case["purpose"] for case in cases(suite()))


def test_only_a_valid_model_has_expected_outputs(suite):
    for case in cases(suite()):
        present = {path.name for path in (suite() / case["name"]).iterdir()} - {"constants.npz"}
        assert present == {"model.mlir", "inputs.npz"} | (set() if case["refuse"] else {"expected.npz"})


def without_manifest(folder):
    return {path: data for path, data in files(folder).items() if path.name != "manifest.json"}


@pytest.mark.parametrize("count", [2, 7])
def test_shards_of_a_selection_are_the_default_suites_cases(suite, count):
    shards = [suite(*SMALL, "--shard", f"{number}/{count}") for number in range(1, count + 1)]
    assert sorted(name for shard in shards for name in names(shard)) == sorted(names(suite(*SMALL)))
    for shard in shards:
        assert names(shard)
        assert all(data == (suite() / path).read_bytes() for path, data in without_manifest(shard).items())


def test_shards_keep_a_conversions_cases_together(cli):
    listed = [cli("generate", "--list", "--shard", f"{number}/8").out for number in range(1, 9)]
    assert sum(len(text.splitlines()) for text in listed) == len(cli("generate", "--list").out.splitlines())
    assert sum("\nf32-to-mxint8-" in f"\n{text}" for text in listed) == 1


def test_seed_changes_the_random_cases_only(suite):
    first, second = without_manifest(suite(*SMALL)), without_manifest(suite(*SMALL, "--seed", "7"))
    changed = {
        path.parent.name.removeprefix("mxf4E2M1FN-to-f16-") for path in first if first[path] != second[path]
    }
    assert changed == {"gaussian", "heavy-tailed", "constant"}


def test_target_keeps_the_rows_that_it_allows(suite):
    folder = suite(
        "--select", "*-constant", "--select", "refuse*", "--profiles=pro_fp", "--extensions=mx_common,mx_int8"
    )
    target = tosa_mx.Target(profiles="pro_fp", extensions="mx_common,mx_int8")
    for case in cases(folder):
        assert tosa_mx.check(tosa_mx.load(folder / case["name"] / "model.mlir"), target).ok != case["refuse"]
    rows = {case.get("conversion", "") for case in cases(folder)}
    assert {row for row in rows if "mx" in row and "deprecated" not in row} == {
        *("f16-to-mxint8", "f32-to-mxint8", "mxint8-to-f16", "mxint8-to-f32")
    }
    assert "refuse-f32-to-mxf4E2M1FN-without-mx_fp4e2m1" in names(folder)


def test_version_1_0_has_no_block_scaled_vectors(cli):
    listed = cli("generate", "--list", "--spec-version", "1.0").out.splitlines()
    assert not [line for line in listed if "mx" in line.split()[0] and not line.startswith("refuse")]
    assert any(line.startswith("f32-to-f16-") for line in listed)


def test_nvvm_comes_only_when_named(cli, suite):
    assert "nvvm" not in cli("generate", "--list", "--select", "*f4E2M1FN*").out
    folder = suite("--select", "nvvm*")
    assert len({case["conversion"] for case in cases(folder)}) == 10
    case = folder / "nvvm-f32x2-to-f4E2M1FNx2-edges"
    inputs, words = arrays(case / "inputs.npz"), arrays(case / "expected.npz")["out0"]
    assert set(words[inputs["a"] == 1] >> 4) == set(words[inputs["b"] == 1] & 15) == {0x2}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--select", "f32-to-mxfp4*"], "matches no case"),
        (["--shard", "0/4"], "K from 1 to N"),
        (["--shard", "5/4"], "K from 1 to N"),
        (["--shard", "3"], "K from 1 to N"),
        (["--select", "i1-to-i8-*", "--shard", "1/9"], "3 cases cannot fill 9 shards"),
        (["--seed", "-1"], "whole number"),
        (["--select", "f32-to-mx*", "--profiles", "pro_int"], "allows none"),
        (["--select", "nvvm*", "--layout", "arm"], "use --layout npz"),
        (["--extensions", "mx"], "unknown extension"),
    ],
)
def test_a_wrong_call_writes_nothing(cli, tmp_path, flags, message):
    outcome = cli("generate", "-o", tmp_path / "suite", *flags)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert message in outcome.err


def test_an_older_suite_is_replaced_whole(cli, suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("generate", "-o", ".", "--select", "i1-to-i8-*", "--layout", "arm").status == 0
    assert cli("generate", "-o", ".", *SMALL).status == 0
    assert files(Path()) == files(suite(*SMALL))
    assert len(list(Path().iterdir())) == len(names(Path())) + 1


@pytest.mark.parametrize(
    "stranger", ["notes.txt", "i1-to-i8-random/outputs.npz", "mine/model.mlir", "manifest.json"]
)
def test_a_folder_with_anyone_elses_file_is_left_alone(cli, tmp_path, stranger):
    cli("generate", "-o", tmp_path, "--select", "i1-to-i8-*")
    (tmp_path / stranger).parent.mkdir(exist_ok=True)
    (tmp_path / stranger).write_text('{"cases": []}')
    before = files(tmp_path)
    outcome = cli("generate", "-o", tmp_path, *SMALL)
    assert (outcome.status, files(tmp_path)) == (2, before)
    assert "choose another folder" in outcome.err


@pytest.mark.parametrize(
    ("layout", "stranger"),
    [
        *(
            ("arm", name)
            for name in ("expected_by_rtl.npy", "arg0_old.npy", "arg1.npy", "constants_arg0.npy")
        ),
        ("arm", "expected_out0_scale.npy"),
        ("npz", "constants.npz"),
    ],
)
def test_a_file_that_is_only_named_like_ours_is_left_alone(cli, tmp_path, layout, stranger):
    command = "generate", "-o", tmp_path, "--select", "i1-to-i8-random", "--layout", layout
    cli(*command)
    (tmp_path / "i1-to-i8-random" / stranger).write_text("mine")
    before = files(tmp_path)
    outcome = cli(*command)
    assert (outcome.status, files(tmp_path)) == (2, before)
    assert stranger in outcome.err


@pytest.mark.parametrize("layout", ["npz", "arm", "hex"])
def test_every_kind_of_case_can_be_replaced(cli, tmp_path, layout):
    patterns = (
        "refuse-*mxint8*",
        "refuse-dep*",
        "*f32-to-mxint8-[cz]*",
        "*mxint8-to-f32-[cs]*",
        "nvvm*f4*-random",
    )
    command = "generate", "-o", tmp_path, "--layout", layout, *(f"--select={each}" for each in patterns)
    assert [cli(*command).status, cli(*command).status] == [0, 0]


def test_a_file_is_not_replaced(cli, tmp_path):
    (tmp_path / "file").write_text("mine")
    assert cli("generate", "-o", tmp_path / "file", *SMALL).status == 2
    assert cli("generate", "-o", tmp_path / "file" / "suite", *SMALL).status == 2
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize("older", [False, True])
def test_an_interrupted_run_leaves_what_was_there(cli, tmp_path, monkeypatch, older):
    if older:
        cli("generate", "-o", tmp_path / "suite", "--select", "i1-to-i8-*")
    before = files(tmp_path), sorted(tmp_path.rglob("*"))

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(suite_module, "write_manifest", interrupt)
    assert cli("generate", "-o", tmp_path / "suite", *SMALL).status == 130
    assert (files(tmp_path), sorted(tmp_path.rglob("*"))) == before


@pytest.mark.parametrize("failing_move", [1, 3, 7])
def test_a_failure_while_swapping_brings_the_older_suite_back(cli, tmp_path, monkeypatch, failing_move):
    cli("generate", "-o", tmp_path, "--select", "i1-to-i8-*")
    before, rename, moves = files(tmp_path), Path.rename, iter(range(1, 100))

    def flaky(path, target):
        if next(moves) == failing_move:
            raise OSError(28, "No space left on device")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", flaky)
    assert cli("generate", "-o", tmp_path, "--select", "i1-to-i*", "--seed", "1").status == 2
    assert files(tmp_path) == before


def test_progress_shows_on_a_terminal(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "generating [" in cli("generate", "-o", tmp_path, *SMALL).err


@pytest.mark.parametrize("layout", ["npz", "arm", "hex"])
@pytest.mark.parametrize("version", ["v1", "v3"])
def test_a_stored_suite_of_casts_still_verifies(cli, tmp_path, version, layout):
    stored = Path(__file__).parents[2] / "stored" / version / f"suite-{layout}"
    assert cli("verify", stored, perfect_results(stored, tmp_path)).status == 0
