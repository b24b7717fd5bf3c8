"""`tosa-mx verify`."""

import argparse
import json
from pathlib import Path

from tosa_mx.cli.terminal import progress, say
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.vectors import (
    REPORTS,
    Review,
    Verifier,
    by_conversion,
    json_report,
    matching,
    read_manifest,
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
        "--require",
        choices=["exact", "spec"],
        default="exact",
        help="what passes: equal bits (the default), or anything within the specification's tolerances",
    )
    parser.add_argument(
        "--format",
        choices=["text", "json", "junit"],
        default="text",
        help="default: %(default)s; json also says what the cases covered",
    )
    parser.add_argument(
        "--select", action="append", default=[], metavar="GLOB", help="only these cases; repeatable"
    )
    parser.add_argument(
        "--save-design",
        type=Path,
        metavar="FILE.toml",
        help="write the design that best fits the results, for `generate --design`",
    )


def main(options: argparse.Namespace) -> Status:
    manifest = read_manifest(options.suite)
    if not options.results.is_dir():
        raise UsageError(f"{options.results} is not a folder of results")
    selected = set(matching([entry.name for entry in manifest.entries], options.select))
    groups = by_conversion([entry for entry in manifest.entries if entry.name in selected])
    review = Review(manifest.design, manifest.seed, manifest.entries) if options.format == "json" else None
    verifier = Verifier(manifest.design, fits=options.save_design is not None, review=review)
    grades = [
        grade
        for group in progress(groups, "verifying")
        for grade in verifier.verify(options.suite, options.results, manifest.layout, group)
    ]
    if review:
        print(json.dumps(json_report(grades, options.require, review)))
    else:
        print(REPORTS[options.format](grades, options.require))
    if options.save_design:
        _save_design(verifier, options.save_design)
    return Status.OK if all(grade.passes(options.require) for grade in grades) else Status.INVALID


def _save_design(verifier: Verifier, path: Path) -> None:
    """The remarks go to standard error, which leaves a JSON or JUnit report whole."""
    if not verifier.has_results:
        raise UsageError(f"no case has a result to fit a design to, so {path} is not written")
    design, remarks = verifier.fitted_design()
    design.save(path, remarks)
    for remark in (f"wrote the fitted design to {path}", *remarks):
        say("note", remark)
