"""Judges a device on a model: first as the model would ship, and then with its values exposed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.device.exposing import Bench, Loader, as_results
from tosa_mx.comparing.device.running import DeviceError
from tosa_mx.comparing.judging import judge_results
from tosa_mx.comparing.measures import distance
from tosa_mx.comparing.report import Comparison, Shipped
from tosa_mx.numerics import unequal_elements
from tosa_mx.support.diagnostics import some_of


def judge_device(bench: Bench, criteria: Criteria) -> Comparison:
    """Run the device and judge it. Raise `DeviceError` if it cannot even run the model as it would ship."""
    names = bench.own_run.names
    shipped = dict(zip(names.outputs, bench.run_whole(), strict=True))
    notes = []
    try:
        bench.expose()
    except DeviceError as error:
        notes = [f"not every operator was judged, because with their values exposed {error}"]
        notes += [f"the device printed: {line}" for line in error.printed]
    exposed = {name.text: loader for value, loader in bench.observed.items() for name in names.own[value]}
    outputs = [_described(bench, name, shipped[name], exposed.get(name)) for name in shipped]
    # The exposed values say nothing about an output that differs from them, so that is judged by itself.
    apart = {each.name: shipped[each.name] for each in outputs if each.changed or each.name not in exposed}
    if not exposed:
        comparison = _judged(bench, shipped, criteria)
    else:
        comparison = _judged(bench, exposed, criteria)
        if apart:
            comparison = _with_outputs(comparison, _judged(bench, apart, criteria), list(apart))
    if changed := [each.name for each in outputs if each.changed]:
        notes.append(_note_on(changed, comparison))
    is_incomplete = comparison.is_incomplete or not bench.is_complete
    return replace(
        comparison, notes=[*comparison.notes, *notes], is_incomplete=is_incomplete, shipped=outputs
    )


def _judged(bench: Bench, values: Mapping[str, Loader], criteria: Criteria) -> Comparison:
    return judge_results(bench.subject, as_results(values), bench.inputs, criteria, is_from_a_run=True)


def _described(bench: Bench, name: str, shipped: Loader, exposed: Loader | None) -> Shipped:
    """Measure a shipped output beside our own, and beside the one that exposing the values gave."""
    expected, actual = bench.own_run.outputs[name], shipped().tensor
    other = exposed().tensor if exposed else actual
    is_exact = not unequal_elements(expected, actual).any()
    is_changed = bool(unequal_elements(other, actual).any())
    with np.errstate(all="ignore"):
        other_decibels = distance(expected, other).sqnr_db if is_changed else None
        return Shipped(name, is_exact, distance(expected, actual).sqnr_db, is_changed, other_decibels)


def _with_outputs(exposed: Comparison, shipped: Comparison, names: list[str]) -> Comparison:
    """Return the verdicts on the operators, with the shipped outputs in place of the exposed ones."""
    kept = [row for row in exposed.values if not (row.name in names and row.passed)]
    rows = [replace(row, remark="as it would ship").remarking(row.remark) for row in shipped.values]
    mismatches = [each for each in (exposed.mismatch, shipped.mismatch) if each]
    return replace(
        exposed,
        values=[*kept, *rows],
        mismatch=max(mismatches, key=lambda each: each.is_failure, default=None),
        notes=[*exposed.notes, *(shipped.notes if shipped.is_incomplete else ())],
        is_incomplete=exposed.is_incomplete or shipped.is_incomplete,
    )


def _note_on(changed: list[str], comparison: Comparison) -> str:
    """Return the note on the outputs that changed when the values were exposed."""
    note = f"exposing the intermediate values changed {some_of(changed)}, as it can if operators are fused"
    if any(
        row.name in changed and row.passed is None and row.sqnr_db is not None for row in comparison.values
    ):
        note += "; TOSA bounds single operators only, so say how close is close enough with --min-sqnr"
    return note
