"""`tosa-mx verify`."""

import argparse
import json
from functools import partial
from pathlib import Path

from tosa_mx.cli.options import add_excluded_cases
from tosa_mx.cli.terminal import progress, say
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.vectors import (
    Verifier,
    by_conversion,
    json_report,
    junit_report,
    matching,
    read_case,
    read_manifest,
    refusal_grade,
    text_report,
    without,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", type=Path, metavar="SUITE", help="a folder that `generate` wrote")
    parser.add_argument(
        "results",
        type=Path,
        metavar="RESULTS",
        help="your results, as RESULTS/CASE/outputs.npz, outputs.hex or out0.npy",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="OTHER_RESULTS",
        help="expect the results in this folder, from your own golden model, instead of the suite's",
    )
    parser.add_argument(
        "--require",
        choices=["exact", "spec"],
        default="exact",
        help="what a result needs to pass: the expected bits (exact, the default), or only to be within "
        "TOSA's tolerance (spec)",
    )
    parser.add_argument(
        "--format",
        choices=["text", "json", "junit"],
        default="text",
        help="the form of the report (default: %(default)s); json also says what the cases covered",
    )
    parser.add_argument(
        "--select",
        action="append",
        default=[],
        metavar="GLOB",
        help="check only the cases that match; may be repeated",
    )
    add_excluded_cases(parser)
    parser.add_argument(
        "--save-design",
        type=Path,
        metavar="FILE.toml",
        help="write the design that best fits the results, for `generate --design`",
    )


def main(options: argparse.Namespace) -> Status:
    manifest = read_manifest(options.suite)
    results, against = options.results, options.against
    for folder in (results, against or results):
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder of results")
    for folder, what in (results, "the folder being verified"), (options.suite, "the suite"):
        if against and against.samefile(folder):
            raise UsageError(f"--against {against} is {what}; give the reference's results")
    selected = set(
        without(matching([entry.name for entry in manifest.entries], options.select), options.exclude)
    )
    groups = by_conversion([entry for entry in manifest.entries if entry.name in selected])
    reference = str(against) if against else None
    verifier = Verifier(manifest.design, options.save_design is not None, options.format == "json", reference)
    results_of = partial(read_case, options.suite, manifest.layout, results, against)
    grades = []
    for group in progress(groups, "verifying"):
        if group[0].form:
            grades += verifier.grades(group, results_of)
        else:
            grades += [refusal_grade(results, entry) for entry in group]
    if options.format == "json":
        record = verifier.record(manifest.seed, manifest.entries)
        print(json.dumps(json_report(grades, options.require, record)))
    else:
        report = junit_report if options.format == "junit" else text_report
        print(report(grades, options.require, reference))
    for note in verifier.design_notes(manifest.entries):
        say("note", note)
    if options.save_design:
        _save_design(verifier, options.save_design)
    return Status.OK if all(grade.passes(options.require) for grade in grades) else Status.INVALID


def _save_design(verifier: Verifier, path: Path) -> None:
    """Save the fitted design. Its remarks go to standard error, so that they do not spoil a JSON report."""
    if not verifier.has_results:
        raise UsageError(f"no case has a result to fit a design to, so {path} is not written")
    design, remarks = verifier.fitted_design()
    design.save(path)
    for remark in (f"wrote the fitted design to {path}", *remarks):
        say("note", remark)
