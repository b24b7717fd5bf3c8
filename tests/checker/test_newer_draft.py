"""The exit status and the message for what a newer draft has changed. conformance/check has the models."""

import pytest

import tosa_mx
from support.outside import ROOT

PARTS = (ROOT / "conformance/check/newer_draft.mlir").read_text().split("// -----\n")


def without_errors(text):
    errors = ("operand-count", "type-combination", "missing-extension")
    return "\n".join(line for line in text.splitlines() if not line.endswith(errors))


@pytest.mark.parametrize(
    ("part", "status", "pull_requests"), [(0, 3, [94]), (1, 3, [102]), (2, 3, [103]), (3, 0, [96, 100])]
)
def test_the_message_names_the_change(cli, tmp_path, part, status, pull_requests):
    (tmp_path / "model.mlir").write_text(without_errors(PARTS[part]))
    outcome = cli("check", tmp_path / "model.mlir")
    assert outcome.status == status
    assert all(f"(pull request {number})" in outcome.err for number in pull_requests)
    assert ("newer draft" in outcome.err) == (status == 3)


@pytest.mark.parametrize("flags", [[], ["--extensions", "EXT-MX-COMMON,EXT-MX-FP4E2M1FN,EXT-MATMUL-T"]])
def test_new_names_are_read_and_released_names_are_printed(cli, tmp_path, flags):
    (tmp_path / "model.mlir").write_text(without_errors(PARTS[-1]))
    outcome = cli("check", tmp_path / "model.mlir", *flags)
    assert outcome.status == 0
    assert outcome.out.endswith("--extensions mx_common,mx_fp4e2m1\n")


def test_a_target_takes_every_new_name():
    renamed = "EXT-FP8E4M3FN,EXT-MX-FP4E2M1FN,mx_fp6e2m3fn,mx_fp6e3m2fn,EXT-MX-FP8E4M3FN"
    released = ("fp8e4m3", "mx_fp4e2m1", "mx_fp6e2m3", "mx_fp6e3m2", "mx_fp8e4m3")
    assert tosa_mx.Target(extensions=renamed).extensions == released
    of_operators = ["EXT-MATMUL-T", "EXT-ARGMIN", "EXT-AVGPOOL2D-V2", "maxpool2d_v2"]
    assert tosa_mx.Target(extensions=of_operators).extensions == ()
    with pytest.raises(tosa_mx.Error, match="unknown extension 'mx_fp8e5m2fn'"):
        tosa_mx.Target(extensions=["mx_fp8e5m2fn"])


def test_a_model_is_written_with_the_released_names(tmp_path):
    tosa_mx.save(tosa_mx.parse(without_errors(PARTS[-1])), tmp_path / "model.mlir")
    assert "extensions = [mx_common, mx_fp4e2m1]" in (tmp_path / "model.mlir").read_text()
