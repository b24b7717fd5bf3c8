"""Writes a suite, whole or not at all."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tosa_mx.designs import Design
from tosa_mx.vectors.suite.cases import Case
from tosa_mx.vectors.suite.folder import draft_folder
from tosa_mx.vectors.suite.forms import Form
from tosa_mx.vectors.suite.layout import Layout, operand_role
from tosa_mx.vectors.suite.manifest import Manifest, ManifestEntry, entry_of, write_manifest
from tosa_mx.vectors.suite.refusals import RefusalCase
from tosa_mx.vectors.suite.workers import Progress, write_all


def write_suite(
    folder: Path,
    cases: Sequence[Case],
    layout: Layout,
    seed: int,
    design: Design,
    progress: Progress,
    may_fork: bool,
) -> None:
    with draft_folder(folder) as draft:
        entries = write_all(partial(_write_case, draft, layout, seed), cases, progress, may_fork)
        write_manifest(draft, Manifest(layout, seed, design, entries))


def _write_case(suite: Path, layout: Layout, seed: int, case: Case) -> ManifestEntry:
    folder = suite / case.name
    folder.mkdir()
    if isinstance(case, RefusalCase):
        form, entry = Form(case.graph), ManifestEntry(case.name, case.purpose)
        operands = case.graph.zero_inputs()
    else:
        operands, expected = case.tensors(seed)
        form, entry = case.form(operands, expected), entry_of(case, operands, expected)
        layout.write(folder, "expected", form, [expected])
    layout.write(folder, operand_role(form), form, operands)
    layout.write_description(folder, case, form, operands)
    return entry
