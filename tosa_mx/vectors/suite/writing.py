"""Writes a suite, whole or not at all."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tosa_mx.designs import Design
from tosa_mx.vectors.suite.cases import Case
from tosa_mx.vectors.suite.dot_cases import DotVectors
from tosa_mx.vectors.suite.folder import drafted
from tosa_mx.vectors.suite.layout import Layout
from tosa_mx.vectors.suite.manifest import (
    Manifest,
    ManifestEntry,
    dot_entry_of,
    entry_of,
    write_manifest,
)
from tosa_mx.vectors.suite.refusals import RefusalCase
from tosa_mx.vectors.suite.workers import Progress, write_all


def write_suite(
    folder: Path,
    cases: Sequence[Case],
    layout: Layout,
    seed: int,
    design: Design,
    progress: Progress,
    may_fork: bool = True,
) -> None:
    with drafted(folder) as draft:
        entries = write_all(partial(_write_case, draft, layout, seed), cases, progress, may_fork)
        write_manifest(draft, Manifest(layout, seed, design, entries))


def _write_case(suite: Path, layout: Layout, seed: int, case: Case) -> ManifestEntry:
    folder = suite / case.name
    folder.mkdir()
    if isinstance(case, RefusalCase):
        layout.write_refusal(folder, case)
        return ManifestEntry(case.name, case.purpose)
    if isinstance(case, DotVectors):
        operands, expected = case.tensors(seed)
        layout.write_dot(folder, case, operands)
        layout.write(folder, "expected", case.product.result_cast, expected)
        return dot_entry_of(case, operands, expected)
    operand, expected = case.tensors(seed)
    layout.write_vectors(folder, case, operand, expected)
    return entry_of(case, operand, expected)
