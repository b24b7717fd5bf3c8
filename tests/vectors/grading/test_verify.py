import json
import os
import shutil
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.suites import arrays, cases, files, names, perfect_results, verdicts
from tools.pin_vectors import FOLDER

SELECTION = tuple(
    f"--select={pattern}"
    for pattern in (
        "bf16-to-mxf4E2M1FN-[ncgz]*",
        "mxf6E2M3FN-to-bf16-[sc]*",
        "refuse-f32-to-mxint8-ra*",
        "deprecated-*-mxf6E3M2FN-c*",
        "i64-to-i1-[rc]*",
    )
)
CASE = "bf16-to-mxf4E2M1FN-gaussian"


@pytest.fixture
def folders(suite, tmp_path):
    return suite(*SELECTION), perfect_results(suite(*SELECTION), tmp_path / "results")


def run_suite(cli, suite, results, *flags):
    for name in names(suite):
        (results / name).mkdir(parents=True)
        case = suite / name
        if (
            cli(
                "run", case / "model.mlir", case / "inputs.npz", "-o", results / name / "outputs.npz", *flags
            ).status
            == 1
        ):
            (results / name / "refused").touch()
    return results


def test_our_own_interpreter_passes_the_checked_in_sample(cli, tmp_path):
    outcome = cli("verify", FOLDER / "sample", run_suite(cli, FOLDER / "sample", tmp_path))
    count = len(names(FOLDER / "sample"))
    assert outcome == (0, f"{count} cases: {count} exact, {count} conform: passed (--require exact)\n", "")


@pytest.mark.slow
def test_our_own_interpreter_passes_the_default_suite(cli, suite, tmp_path):
    assert cli("verify", suite(), run_suite(cli, suite(), tmp_path)).status == 0


@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even", "tosa-legacy"])
def test_run_under_another_scale_rule_is_named(cli, suite, tmp_path, rule):
    folder = suite("--select=f16-to-mxf8E4M3FN-[tmi][han]*")
    status, found = verdicts(cli, folder, run_suite(cli, folder, tmp_path, "--scale-rule", rule))
    assert status == 1
    alike = ["rule-rceil", "rule-tosa-legacy"] if rule == "tosa-legacy" else [f"rule-{rule}"]  # in f8E4M3FN
    assert {str(case["faults"]) for case in found.values() if not case["exact"]} == {str([alike])}


@pytest.mark.parametrize("results_layout", ["npz", "arm", "hex"])
@pytest.mark.parametrize("layout", ["npz", "arm", "hex"])
def test_results_in_any_layout_verify_against_any_other(cli, suite, tmp_path, layout, results_layout):
    perfect_results(suite(*SELECTION, f"--layout={results_layout}"), tmp_path)
    _, found = verdicts(cli, suite(*SELECTION, f"--layout={layout}"), tmp_path)
    failing = {name for name, case in found.items() if not case["exact"]}
    assert failing == {name for name in found if name.startswith("refuse") and results_layout == "hex"}


@pytest.mark.parametrize("layout", ["npz", "hex"])
def test_nvvm_vectors_verify(cli, suite, tmp_path, layout):
    folder = suite("--select=nvvm*-random", f"--layout={layout}")
    assert cli("verify", folder, perfect_results(folder, tmp_path)).status == 0


def test_nvvm_in_memory_order_is_named(cli, suite, tmp_path):
    folder = suite("--select=nvvm*f6E2M3FNx2-relu-*")
    for name in names(folder):
        inputs = arrays(folder / name / "inputs.npz")
        (tmp_path / name).mkdir()
        np.savez(
            tmp_path / name / "outputs",
            tosa_mx.nvvm.convert_f32x2_to_f6x2(inputs["b"], inputs["a"], "f6E2M3FN", True),
        )
    assert all(case["faults"] == [["swapped-halves"]] for case in verdicts(cli, folder, tmp_path)[1].values())


def test_plain_savez_of_ml_dtypes_arrays_verifies(cli, folders):
    suite, results = folders
    right = arrays(suite / CASE / "expected.npz")
    values, scales = (
        right["out0"].view(ml_dtypes.float4_e2m1fn),
        right["out0_scale"].view(ml_dtypes.float8_e8m0fnu),
    )
    np.savez_compressed(results / CASE / "outputs.npz", out0=values, out0_scale=scales)
    assert cli("verify", suite, results).status == 0


def edit(results, name, change):
    outputs = arrays(results / name / "outputs.npz")
    change(outputs)
    np.savez(results / name / "outputs.npz", **outputs)


def test_nans_are_a_class_and_a_nan_blocks_elements_are_open(cli, folders):
    suite, results = folders
    edit(
        results,
        "bf16-to-mxf4E2M1FN-nan",
        lambda o: o["out0"].reshape(-1, 32).__setitem__(o["out0_scale"].reshape(-1) == 255, 1),
    )
    edit(
        results,
        "mxf6E2M3FN-to-bf16-scales",
        lambda o: np.place(o["out0"], o["out0"] & 0x7FFF == 0x7FC0, 0xFF81),
    )
    assert cli("verify", suite, results).status == 0


def test_numbers_that_are_nearly_right_are_not_rounded_into_a_pass(cli, folders):
    suite, results = folders
    edit(results, CASE, lambda o: o.update(out0_scale=1.01 * 2.0 ** (o["out0_scale"] - 127.0)))
    status, found = verdicts(cli, suite, results)
    assert status == 1 and "or exactly their values" in found[CASE]["reason"]


def lose_zero_signs(outputs):
    outputs["out0"][outputs["out0"] == 8] = 0


def test_require_picks_the_verdict(cli, folders):
    suite, results = folders
    edit(results, CASE, lose_zero_signs)
    status, found = verdicts(cli, suite, results)
    assert (status, found[CASE]["exact"], found[CASE]["conforms"]) == (1, False, True)
    assert cli("verify", suite, results, "--require", "spec").status == 0
    assert cli("verify", suite, results, "--select", "mx*").status == 0


def spoil_block_3(outputs):
    outputs["out0"].reshape(-1, 32)[3] ^= 8


def test_the_first_failing_block_is_shown_in_hex_and_as_values(cli, folders):
    suite, results = folders
    edit(results, CASE, spoil_block_3)
    given = arrays(suite / CASE / "inputs.npz")["arg0"].reshape(-1, 32)[3]
    right = arrays(suite / CASE / "expected.npz")
    codes, scale = right["out0"].reshape(-1, 32)[3], int(right["out0_scale"].flat[3])
    lines = [line.replace("(max)", "").split() for line in cli("verify", suite, results).out.splitlines()]
    assert "first failing block: number 3, at [0, 0, 0, 1, 0, 32]".split() in lines  # noqa: SIM905
    assert ["scale", *[f"0x{scale:02x}", f"2^{scale - 127}"] * 2] in lines
    for lane, line in enumerate(line for line in lines if line[:1] == ["lane"]):
        value = float(codes.view(ml_dtypes.float4_e2m1fn)[lane])
        assert [int(text, 16) for text in line[2:8:2]] == [given[lane], codes[lane], codes[lane] ^ 8]
        assert [float(text) for text in line[3:8:2]] == pytest.approx(
            [float(given.view(ml_dtypes.bfloat16)[lane]), value, -value]
        )
    assert lane == 31


def test_junit_has_a_testcase_for_each_case(cli, folders):
    suite, results = folders
    edit(results, CASE, spoil_block_3)
    root = ElementTree.fromstring(cli("verify", suite, results, "--format", "junit").out)
    assert sorted(case.get("name") for case in root.iter("testcase")) == sorted(names(suite))
    assert [case.get("name") for case in root.iter("testcase") if case.find("failure") is not None] == [CASE]
    assert root.find("testsuite").get("failures") == "1"


def saved(change):
    return lambda folder: edit(folder.parent, folder.name, change)


def replaced_by(make):
    return lambda folder: ((folder / "outputs.npz").unlink(), make(folder / "outputs.npz"))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (shutil.rmtree, "outputs.npz is missing"),
        (lambda folder: os.truncate(folder / "outputs.npz", 900), "outputs.npz"),
        (lambda folder: os.truncate(folder / "outputs.npz", 0), "outputs.npz"),
        (replaced_by(os.mkdir), "not a file"),
        (replaced_by(os.mkfifo), "not a file"),
        (lambda folder: (folder / "refused").touch(), "the model is valid"),
        (saved(lambda o: o.pop("out0_scale")), "out0_scale"),
        (saved(lambda o: o.update(out0=o["out0"][:1])), "wrong shape"),
        (saved(lambda o: o.update(out0=o["out0"] | 0x10)), "out0"),
        (saved(lambda o: o.update(out0=o["out0"].astype(object))), "out0"),
        (
            saved(lambda o: o.update(out0=o["out0"].view(ml_dtypes.float4_e2m1fn).astype(float) * 1.001)),
            "out0",
        ),
    ],
)
def test_a_damaged_result_fails_its_own_case_only(cli, folders, damage, reason):
    suite, results = folders
    damage(results / CASE)
    status, found = verdicts(cli, suite, results, "--require", "spec")
    assert (status, [name for name, case in found.items() if not (case["exact"] or case["conforms"])]) == (
        1,
        [CASE],
    )
    assert reason in found[CASE]["reason"] and found[CASE]["diagnosis"] is None


@pytest.mark.parametrize("case", [CASE, "refuse-f32-to-mxint8-ragged"])
@pytest.mark.parametrize("second", ["outputs.hex", "out0.npy"])
def test_an_old_right_result_does_not_hide_a_second_one(cli, folders, case, second):
    suite, results = folders
    (results / case / second).write_text("0\n")
    status, found = verdicts(cli, suite, results, "--require", "spec")
    assert (status, [name for name in found if not found[name]["conforms"]]) == (1, [case])
    assert "more than one result" in found[case]["reason"] and second in found[case]["reason"]


def test_a_model_that_was_not_refused_fails(cli, folders):
    suite, results = folders
    (results / "refuse-f32-to-mxint8-ragged" / "refused").unlink()
    outcome = cli("verify", suite, results)
    assert outcome.status == 1 and "must be refused" in outcome.out


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (
            lambda text: (
                "\ufeff// 0x0\n@0\n/* a\ncomment */" + text.upper().replace("_", "").replace("\n", "\r\n")
            ),
            None,
        ),
        (lambda text: "\n".join(line.lstrip("0_") or "0" for line in text.split()), None),
        (
            lambda text: "\n".join(
                "ff" + "x" * 32 if line.startswith("ff") else line for line in text.split()
            ),
            None,
        ),
        (lambda text: text + ("x" * 34 + "\n// 0x00000100\n") * 50, None),
        (lambda text: text[:-36] + ("x" * 34 + "\n") * 50, "unknown (x or z) bits"),
        (lambda text: text + "x" * 34 + "\n" + text[:36], "words; expected"),
        (lambda text: text[:-36], "words; expected"),
        (lambda text: "00" + text[:-9].replace("\n", "\n00"), "is truncated: it ends in the middle of word"),
        (lambda text: "0x" + text[:-1].replace("\n", "\n0x"), "every word starts with 0x"),
        (lambda text: text.encode("utf-16"), "is in UTF-16"),
        (lambda text: text[:-2] + "x", "unknown (x or z) bits"),
        (lambda text: text[:-2] + "\x1b", "is not a number of 136 bits"),
        (lambda text: "1" + text, "is not a number of 136 bits"),
        (lambda text: "@10\n" + text, "is not that of word 0"),
    ],
)
def test_hex_results_as_simulators_write_them(cli, suite, tmp_path, change, reason):
    name = "bf16-to-mxf4E2M1FN-nan"
    folder = suite(*SELECTION, "--layout=hex")
    path = perfect_results(folder, tmp_path) / name / "outputs.hex"
    changed = change(path.read_text())
    path.write_bytes(changed if isinstance(changed, bytes) else changed.encode())
    found = verdicts(cli, folder, tmp_path, "--select", name)[1][name]
    assert found["exact"] if reason is None else reason in found["reason"]


def test_a_hex_word_has_lane_0_lowest_and_the_scale_on_top(suite):
    name = "mxf6E2M3FN-to-bf16-scales"
    codes, scales = arrays(suite(*SELECTION) / name / "inputs.npz").values()
    words = [
        int(line, 16)
        for line in (suite(*SELECTION, "--layout=hex") / name / "inputs.hex").read_text().split()
    ]
    blocks = zip(codes.reshape(-1, 32).tolist(), scales.reshape(-1).tolist(), strict=True)
    assert words == [
        sum(code << 6 * lane for lane, code in enumerate([*block, scale])) for block, scale in blocks
    ]


def first_case(**fields):
    return lambda manifest: manifest["cases"][0].update(fields)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format_version=4), "upgrade tosa-mx"),
        (lambda manifest: manifest.pop("cases"), "'cases' is missing"),
        (lambda manifest: manifest.update(cases=[]), "lists no case"),
        (lambda manifest: manifest.update(cases=[7]), "'name' is missing"),
        (lambda manifest: manifest.update(layout="csv"), "layout 'csv' is unknown"),
        (lambda manifest: manifest["cases"].append(manifest["cases"][0]), "the same name"),
        *(
            (first_case(name=name), "is not the name of a case")
            for name in ("../x", "/etc", "..", "a\x1b[2J", "a<b>", "a\n", "")
        ),
        *(
            (first_case(shape=shape), "impossible shape")
            for shape in ([33], [], [-32], [1 << 40], ["32"], [1.0, 32])
        ),
        (first_case(conversion="f64-to-f32"), "unknown conversion"),
        (first_case(digest="0"), "the suite is damaged"),
        (first_case(name="absent"), "the suite is damaged"),
    ],
)
def test_a_damaged_manifest_is_a_clear_error(cli, folders, tmp_path, change, message):
    suite = shutil.copytree(folders[0], tmp_path / "suite")
    manifest = json.loads((suite / "manifest.json").read_text())
    change(manifest)
    (suite / "manifest.json").write_text(json.dumps(manifest))
    outcome = cli("verify", suite, folders[1])
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err and "\x1b" not in outcome.err


@pytest.mark.parametrize("text", [b"", b"{", b"[]", b"\xff\xfe\x00", b"[" * 100_000, b"1" * 9000])
def test_a_manifest_that_is_not_json_is_a_clear_error(cli, tmp_path, text):
    (tmp_path / "manifest.json").write_bytes(text)
    outcome = cli("verify", tmp_path, tmp_path)
    assert outcome.status == 2 and "is damaged" in outcome.err


@pytest.mark.parametrize("format", ["text", "junit"])
def test_a_purpose_cannot_inject_escapes_or_xml(cli, folders, tmp_path, format):
    suite = shutil.copytree(folders[0], tmp_path / "suite")
    manifest = {"format_version": 1, "layout": "npz", "seed": 0, "cases": cases(suite)}
    for case in manifest["cases"]:
        case["purpose"] = "\x1b[2J]]></failure><x>\0\ud800"
    (suite / "manifest.json").write_text(json.dumps(manifest))
    edit(folders[1], CASE, spoil_block_3)
    report = cli("verify", suite, folders[1], "--format", format).out
    assert "\x1b" not in report and "[2J" in report
    assert format == "text" or not list(ElementTree.fromstring(report).iter("x"))


def test_wrong_folders_are_usage_errors(cli, folders, tmp_path):
    suite, results = folders
    assert "is not a suite" in cli("verify", results, suite).err
    assert cli("verify", suite, tmp_path / "absent").status == 2


@pytest.mark.parametrize(
    "file", ["suite/manifest.json", f"suite/{CASE}/inputs.hex", f"results/{CASE}/outputs.hex"]
)
def test_a_saved_design_replaces_no_file_that_was_read(cli, suite, tmp_path, file):
    folder = shutil.copytree(suite("--select", CASE, "--layout=hex"), tmp_path / "suite")
    results, before = perfect_results(folder, tmp_path / "results"), files(tmp_path)
    outcome = cli("verify", folder, results, "--save-design", tmp_path / file)
    assert (outcome.status, files(tmp_path)) == (2, before) and "would replace the input" in outcome.err


def test_a_scalar_is_a_result_to_fit_a_design_to(cli, suite, tmp_path):
    folder, design = suite("--select=f32-to-f16-constant"), tmp_path / "found.toml"
    assert cli("verify", folder, perfect_results(folder, tmp_path), "--save-design", design).status == 0
    assert tosa_mx.Design(design) == tosa_mx.Design()
