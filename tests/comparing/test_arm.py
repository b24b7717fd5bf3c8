"""Results that Arm's reference model computed. `tools/compare_arm_suite.py` takes every operator."""

import json
from collections import Counter
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.f32_device import transformer
from support.outside import arm, arm_folder, reference_data
from tools import arm_sample, compare_arm_suite
from tosa_mx.ir import TENSOR_NAME, Port, Region, ShapeType

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "operator",
    [
        *("tanh", "pow", "reduce_sum", "reduce_product", "matmul", "resize", "rescale"),
        *("cast_to_block_scaled", "cast_from_block_scaled", "cond_if"),
    ],
)
def test_the_verdicts_are_those_of_tosa_verify(operator, tmp_path):
    arm_folder()
    cases = arm_sample.sample(tmp_path, operator, per_group=1)
    outcomes = [outcome for case in cases for outcome in compare_arm_suite.outcomes(case)]
    assert [details for kind, details in outcomes if kind.startswith("WRONG")] == []
    counts = Counter(kind for kind, _ in outcomes)
    assert counts["Arm's results are accepted"] == len(cases)
    # Just outside our bound on a cast from block-scaled, a result is still inside Arm's.
    only_we_reject = counts["tosa_verify has the earlier, wider bound on a cast from block-scaled"]
    assert counts["both accept"] and (counts["both reject"] or only_we_reject)


def dump_from_arm(model, inputs, folder):
    """Arm's model saves only outputs, so every value is made one."""
    (function,) = model.functions
    *operations, terminator = function.body.operations
    computed = (each for each in operations if each.name != "tosa.const")
    values = [value for each in computed for value in each.results if not isinstance(value.type, ShapeType)]
    body = Region(function.body.arguments, (*operations, replace(terminator, operands=tuple(values))))
    ports = tuple(Port(value.type, {TENSOR_NAME: value.name}) for value in values)
    tosa_mx.save(
        replace(model, functions=(replace(function, body=body, outputs=ports),)), folder / "all.tosa"
    )
    description = {"tosa_file": "all.tosa"}
    for role, named in (("ifm", model.inputs), ("ofm", values)):
        description[f"{role}_name"] = [each.name for each in named]
        description[f"{role}_file"] = [f"{role}{index}.npy" for index in range(len(named))]
    for file, array in zip(description["ifm_file"], inputs, strict=True):
        np.save(folder / file, array)
    (folder / "desc.json").write_text(json.dumps(description))
    done = arm("tosa_reference_model", "--test_desc", folder / "desc.json", "--tosa_level=NONE")
    assert done.returncode == 0, done.stdout + done.stderr
    return [value.name for value in values]


def export(name):
    path = reference_data(f"exports/{name}")
    array = np.load(path.with_suffix(".npz"))["arg0"]
    return tosa_mx.legalize(tosa_mx.load(path)), [
        array.astype(ml_dtypes.bfloat16) if "bf16" in name else array
    ]


@pytest.mark.parametrize(
    ("source", "value_type"),
    [
        *((source, None) for source in ("ours", "tm_gpt2.mlir", "tm_unet.mlir", "et_bf16_mx.tosa")),
        *((source, "f4E2M1FN") for source in ("ours", "tm_gpt2.mlir")),  # Only these can be quantised.
    ],
)
def test_every_value_of_a_whole_model_conforms(source, value_type, tmp_path):
    model, inputs = transformer() if source == "ours" else export(source)
    model = tosa_mx.quantize(model, value_type) if value_type else model
    names = dump_from_arm(model, inputs, tmp_path)
    report = tosa_mx.compare(model, tmp_path)
    assert report, str(report)
    assert [row.name for row in report.values] == names


@pytest.mark.parametrize("value_type", [None, "f4E2M1FN", "mxint8"])
def test_the_log_of_intermediates_gives_the_verdicts_of_the_saved_values(value_type, tmp_path):
    model, inputs = transformer()
    model = tosa_mx.quantize(model, value_type) if value_type else model
    dump_from_arm(model, inputs, tmp_path)
    flags = "--dump_intermediates=1", "--fp_format=0.50", "--logfile", tmp_path / "arm.log"
    arm("tosa_reference_model", "--test_desc", tmp_path / "desc.json", "--tosa_level=NONE", *flags)
    logged, saved = (tosa_mx.compare(model, each, inputs) for each in (tmp_path / "arm.log", tmp_path))
    assert logged, str(logged)
    floats = {row for row in saved.values if row.sqnr_db is not None}
    assert floats and floats <= set(logged.values)
