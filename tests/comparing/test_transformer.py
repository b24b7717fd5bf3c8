"""A transformer on an f32 device conforms, and a fault in any one operator fails that operator alone."""

import ml_dtypes
import numpy as np
import pytest

import tosa_mx
from support.f32_device import run_on_device, transformer


def failures(report):
    return [row.name for row in report.values if row.conforms is not True]


def test_an_f32_device_conforms_without_being_exact():
    model, inputs = transformer()
    values = run_on_device(model, inputs)
    report = tosa_mx.compare(model, values)
    assert report
    assert failures(report) == []
    assert {row.name for row in report.values} == values.keys() - {"ids"}
    assert {"tosa.matmul", "tosa.reduce_sum"} <= {row.operator for row in report.values if not row.exact}


def largest_is_off(kernel, *operands):
    result = kernel(*operands).copy()
    at = np.unravel_index(np.abs(result).argmax(), result.shape)
    result[at] = result[at] * 1.001 if result.dtype.kind == "f" else result[at] == 0
    return result


def rounds_to_bf16(kernel, *operands):
    result = kernel(*operands)
    return result.astype(ml_dtypes.bfloat16).astype(result.dtype)


def is_one_lane_late(kernel, *operands):
    return np.roll(kernel(*operands), 1)


def leaves_a_nan(kernel, *operands):
    result = kernel(*operands).copy()
    result.flat[-1] = np.nan if result.dtype.kind == "f" else result.flat[-1]
    return result


def reads_a_stale_row(kernel, first, *others):
    stale = first.copy()
    stale[..., -1, :] = stale[..., 0, :]
    return kernel(stale, *others)


SLOW_FAULTS = [rounds_to_bf16, is_one_lane_late, leaves_a_nan, reads_a_stale_row]


@pytest.mark.parametrize(
    "fault", [largest_is_off, *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW_FAULTS)]
)
def test_a_fault_in_any_operator_fails_it_alone(fault):
    model, inputs = transformer()
    clean = run_on_device(model, inputs)
    names = [
        each.results[0].name for each in model.functions[0].body.operations if each.operands and each.results
    ]
    planted = 0
    for name in names:
        values = run_on_device(model, inputs, {name: fault})
        if not np.array_equal(values[name], clean[name]):
            report = tosa_mx.compare(model, values)
            assert (failures(report), report.first_failure, report.status) == ([name], name, 1)
            planted += 1
    assert planted >= len(names) - 8


def test_two_faults_are_both_found():
    model, inputs = transformer()
    first, second = (
        next(each.results[0].name for each in model.functions[0].body.operations if each.name == operator)
        for operator in ("tosa.rsqrt", "tosa.tanh")
    )
    report = tosa_mx.compare(
        model, run_on_device(model, inputs, dict.fromkeys((first, second), rounds_to_bf16))
    )
    assert (failures(report), report.first_failure) == ([first, second], first)


def test_outputs_alone_get_an_sqnr_and_no_verdict():
    model, inputs = transformer()
    outputs = {name: value for name, value in run_on_device(model, inputs).items() if name.startswith("out")}
    report = tosa_mx.compare(model, outputs, inputs)
    row, ours = report.values[0], tosa_mx.run(model, inputs)["out0"].astype(float)
    noise = np.sum((ours - outputs["out0"]) ** 2)
    assert row.sqnr_db == pytest.approx(10 * np.log10(np.sum(ours**2) / noise))
    assert (row.conforms, report.status, report.passed, report.first_failure) == (None, 3, False, None)
    assert "no verdict" in str(report)
    assert tosa_mx.compare(model, outputs, inputs, min_sqnr=row.sqnr_db)
    assert tosa_mx.compare(model, outputs, inputs, min_sqnr=row.sqnr_db + 0.1).first_failure == "out0"


def test_constants_and_data_movement_need_not_be_given():
    model, inputs = transformer()
    exact = {"const", "const_shape", "reshape", "transpose", "slice", "gather", "select", "reduce_max"}
    skipped = {each.results[0].name for each in model.functions[0].body.operations if each.name[5:] in exact}
    values = run_on_device(model, inputs)
    report = tosa_mx.compare(model, {name: values[name] for name in values.keys() - skipped})
    assert (report.status, failures(report)) == (0, [])
