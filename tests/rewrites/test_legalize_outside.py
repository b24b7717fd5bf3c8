"""Legalizing, judged on models that others wrote: stock exports, and LLVM's own tests."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import tosa_mx
from support.arm_model import run_on_arm
from support.legalizing import errors, function, is_advised, legalized
from support.outside import reference_data
from support.tosa_opt import WIDEST, refusals
from tosa_mx.ir import all_operations
from tosa_mx.model_files import load_chunks
from tosa_mx.support.errors import Status
from tosa_mx.text import write_text

EXPORTS = [
    f"tm_{name}.mlir" for name in ("bf16", "cnn", "dyn_linear", "gpt2", "layernorm", "rmsnorm", "unet")
]
EXPORTS += [f"et_{name}.tosa" for name in ("bf16_mx", "gpt2", "int8_linear")]

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_matches_pytorch_or_arms_integers(name):
    path = reference_data(f"exports/{name}")
    model, saved = tosa_mx.load(path), dict(np.load(path.with_suffix(".npz")))
    assert all(map(is_advised, errors(model)))
    inputs = {key: array for key, array in saved.items() if not key.endswith("_out0")}
    (result,) = tosa_mx.run(tosa_mx.legalize(model), inputs, scale_rule="rceil").values()
    if "arm_out0" in saved:
        assert result.tolist() == saved["arm_out0"].tolist()
        return
    expected = saved["torch_out0"].astype(float)
    difference = result.astype(float) - expected
    if "bf16" in name:
        last_place = 2.0 ** (np.floor(np.log2(abs(expected))) - 7)
        assert (abs(difference) <= 4 * last_place).all()
    else:
        assert np.linalg.norm(difference) <= 1e-5 * np.linalg.norm(expected)


def test_strict_tosa_opt_accepts_what_convert_writes(cli):
    names = [name for name in EXPORTS if "dyn" not in name]
    texts = [cli("convert", reference_data(f"exports/{name}"), "--legalize", "-o", "-").out for name in names]
    assert all(texts)
    assert dict(zip(names, refusals(texts, WIDEST), strict=True)) == dict.fromkeys(names)


def test_strict_tosa_opt_accepts_each_kind_of_mend():
    seeds = (Path(__file__).parent / "exported.mlir").read_text().split("// -----")
    texts = [write_text(legalized(seed)) for seed in seeds if "?" not in seed]
    assert refusals(texts, WIDEST) == [None] * 4


def test_arms_model_runs_the_cast_to_i64_in_halves():
    x = np.float32([0.5, -2.5, 2**31, -(2**31) - 256, 3 * 2**31, 5 * 2**31, 1.5 * 2**62, -(2**63)])
    text = write_text(legalized(function("%x: <8xf32>", "%y = tosa.cast %x : (<8xf32>) -> <8xi64>")))
    assert run_on_arm(text, [("f32", x)], ["i64"])[0].tolist() == list(map(round, x.tolist()))


def llvm_chunks():
    folder, files = reference_data("llvm-tests"), {}
    for row in csv.DictReader((folder / "VERDICTS.tsv").read_text().splitlines(), delimiter="\t"):
        if row["file"] not in files:
            files[row["file"]] = list(load_chunks(folder / row["file"]))
        flags = re.findall(r"--([a-z-]+)[ =](\S*)", row["target"])
        target = tosa_mx.Target(**{name.replace("-", "_"): value for name, value in flags})
        yield row, files[row["file"]][int(row["chunk"])], target


def steps(model):
    return [(each.name, each.operands, each.results, each.attributes) for each in all_operations(model)]


def test_llvms_tests():
    statuses = Counter()
    for row, model, target in llvm_chunks():
        if isinstance(model, tosa_mx.Error):
            statuses[model.status] += 1
            continue
        before = tosa_mx.check(model, target)
        assert not (before.ok and row["llvm_expects"] == "invalid"), row
        advised = [is_advised(each) for each in before.diagnostics if each.severity != "warning"]
        try:
            legal = tosa_mx.legalize(model)
        except tosa_mx.Error:
            assert advised and not any(advised), row
            continue
        after = tosa_mx.check(legal, target)
        statuses[after.status] += 1
        assert all(advised) or not after.ok, row
        assert steps(tosa_mx.legalize(legal)) == steps(legal), row
        assert not before.ok or steps(legal) == steps(model), row
    assert statuses.total() > 2000 and statuses[Status.UNSUPPORTED] <= 8
