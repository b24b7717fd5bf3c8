"""The dot-product vectors against Arm's tools and MMA-Sim. The manual runs the example under Icarus."""

import json

import numpy as np
import pytest

import tosa_mx
from support import dot_checks, outside
from support.dot_units import mma_sim
from support.models import tosa_opt_errors
from support.suites import names, verdicts
from tosa_mx.formats import BF16, F32
from tosa_mx.numerics import Tensor, encode
from tosa_mx.tensor_files import write_arm

pytestmark = pytest.mark.slow


def test_tosa_opt_accepts_the_model_of_every_pair(suite):
    outside.arm_folder()
    folder = suite("--select=dot-*-gaussian-1")
    texts = [(folder / name / "model.mlir").read_text() for name in names(folder)]
    assert len(texts) == 72 and tosa_opt_errors(texts, "--tosa-validate=strict-op-spec-alignment") == []


def test_descriptions_fit_arms_schema(suite):
    validator = outside.library("tosa_tools.schemavalidation.schemavalidation").TestDescSchemaValidator()
    folder = suite(
        "--layout=arm", "--select=dot-mxint8-mxf4E2M1FN-*-set-3", "--select=dot-mxint8-mxint8-*-cancel"
    )
    for name in names(folder):
        validator.validate_config(json.loads((folder / name / "desc.json").read_text()))


def tosa_verify_accepts(test, references, result):
    files = {"imp": result, "ref": references / "out0.npy", "bnd": references / "bounds_out0.npy"}
    flags = (f"--{role}_result_file={path}" for role, path in files.items())
    done = outside.arm("tosa_verify", f"--test_desc={test / 'desc.json'}", "--ofm_name=out0", *flags)
    assert done.returncode in (0, 2), done.stdout + done.stderr
    return not done.returncode


def errors_around_each_limit(info, count):
    """In the specification's units: none, then a little under and over each of the three limits."""
    one, signs = np.arange(count) == 5, (-1) ** np.arange(count)
    yield np.zeros(count)
    for share in (0.8, 1.2):
        yield share * info["abs_bound"] * one
        yield share * info["variance_error_bound"] ** 0.5 * signs
        yield share * (10 * info["variance_error_bound"] / count) ** 0.5 * np.ones(count)


@pytest.mark.parametrize(("types", "format"), [("mxf8E4M3FN-mxf4E2M1FN", F32), ("mxint8-mxf8E5M2", BF16)])
def test_conforms_agrees_with_tosa_verify_on_the_test_sets(cli, suite, tmp_path, monkeypatch, types, format):
    outside.arm_folder()
    monkeypatch.setattr("tosa_mx.diagnosis.dot_products.sample.Work.left", 0)  # No search is needed here.
    folder, theirs = suite("--layout=arm", f"--select=dot-{types}-to-{format}-set-*"), []
    for name in names(folder):
        test, references, result = folder / name, tmp_path / f"{name}.ref", tmp_path / name / "out0.npy"
        references.mkdir()
        result.parent.mkdir()
        flags = "--precise_mode=1", f"--test_desc={test / 'desc.json'}", f"--output_dir={references}"
        outside.arm("tosa_reference_model", *flags, check=True, env={"PATH": ""})
        exact, bound = (np.load(references / file) for file in ("out0.npy", "bounds_out0.npy"))
        unit = np.maximum(bound * 2.0**-format.precision, 2.0**-126)
        rule = json.loads((test / "desc.json").read_text())["meta"]["compliance"]["tensors"]["out0"]
        for errors in errors_around_each_limit(rule["dot_product_info"], exact.size):
            write_arm(result, Tensor(format, encode(exact + errors.reshape(exact.shape) * unit, format)))
            theirs.append(tosa_verify_accepts(test, references, result))
            assert verdicts(cli, folder, tmp_path, "--select", name)[1][name]["conforms"] == theirs[-1], name
    assert len(theirs) == 42 and 10 < sum(theirs) < 32


def test_arms_model_is_found_to_follow_the_pseudocode(cli, suite, tmp_path):
    folder = suite("--layout=arm", "--select=dot-mxf4E2M1FN-mxf6E2M3FN-to-f32-*")
    for name in names(folder):
        (tmp_path / name).mkdir()
        flags = f"--test_desc={folder / name / 'desc.json'}", f"--output_dir={tmp_path / name}"
        outside.arm("tosa_reference_model", *flags, check=True, env={"PATH": ""})
    outcome = cli("verify", folder, tmp_path)
    assert "adds the products in sequence" in outcome.out and "gives every result" in outcome.out
    assert f"{len(names(folder))} conform" in outcome.out


def test_nvidias_unit_is_worked_out_from_one_run():
    name = "dot-mxf8E4M3FN-mxf8E4M3FN-to-f32"
    report = tosa_mx.verify(mma_sim, name)
    for published in ("keeps 25 bits", "groups of 32", "rounds to f32, toward zero"):
        assert published in str(report)
    assert dot_checks.reproduces(report.design, mma_sim, name)
