"""tosa-mx check: validate models against the specification and a target."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from tosa_mx import model_files, spirv
from tosa_mx.checker import Report, verify_diagnostics
from tosa_mx.cli.options import add_legalize, add_target, legalized, target_from
from tosa_mx.cli.terminal import show
from tosa_mx.ir import Model
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import Diagnostic, Source, printable
from tosa_mx.support.errors import Error, ParseError, Status, UnsupportedError
from tosa_mx.verdicts import check

_WORST_FIRST = (Status.USAGE, Status.INVALID, Status.UNSUPPORTED, Status.OK)


class Checked(NamedTuple):
    path: str
    first_line: int | None  # where the chunk starts, with --split-input-file
    status: Status
    report: Report
    requirements: spirv.Requirements | None = None
    verdict: str | None = None  # if set, this is printed in place of the report's verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="MLIR text or .tosa; - is standard input")
    add_target(parser)
    add_legalize(parser)
    parser.add_argument(
        "--format",
        choices=("text", "json"),
        default="text",
        help="the form of the report (default: %(default)s)",
    )
    parser.add_argument(
        "--split-input-file", action="store_true", help="check each part between // ----- lines on its own"
    )
    # The level is part of the flag, as in mlir-opt: an optional argument would swallow the model's name.
    verify = partial(parser.add_argument, dest="verify", action="store_const")
    verify(
        "--verify-diagnostics",
        "--verify-diagnostics=all",
        const="all",
        help="pass only if the diagnostics match the file's // expected-error {{...}} comments",
    )
    verify(
        "--verify-diagnostics=only-expected",
        const="only-expected",
        help="like --verify-diagnostics, but allow unexpected diagnostics",
    )
    parser.add_argument(
        "--explain",
        action="store_true",
        help="show which operation first needs each part of the smallest target",
    )
    parser.add_argument(
        "--spirv", action="store_true", help="list the SPIR-V capabilities that the model's types need"
    )


def main(options: argparse.Namespace) -> Status:
    target = target_from(options)
    statuses, records = [Status.OK], []
    for path in options.models:
        for model in _read(path, options.split_input_file):
            outcome = _judge(path, model, target, options)
            if options.verify and isinstance(model, Model | ParseError) and model.source:
                outcome = _against_comments(outcome, model.source, options)
            statuses.append(outcome.status)
            if options.format == "json":
                records.append(_record(outcome))
            else:
                _print(outcome, options.explain)
    if options.format == "json":
        print(json.dumps({"models": records}, indent=2))
    return min(statuses, key=_WORST_FIRST.index)


def _read(path: str, split: bool) -> Iterator[Model | Error]:
    try:
        yield from model_files.load_chunks(path) if split else [model_files.load(path)]
    except Error as error:
        yield error


def _judge(path: str, model: Model | Error, target: Target, options: argparse.Namespace) -> Checked:
    if isinstance(model, Error):
        return Checked(path, None, model.status, Report(_diagnostics(path, model), None))
    first_line = model.source.first_line if options.split_input_file else None
    try:
        model = legalized(model, options)
        report = check(model, target)
    except Error as error:  # for example, a rule read a constant and found it malformed
        return Checked(path, first_line, error.status, Report(_diagnostics(path, error), None))
    requirements = None
    if options.spirv:
        with suppress(UnsupportedError):  # for a type that the report already refuses
            requirements = spirv.requirements(model)
    return Checked(path, first_line, report.status, report, requirements)


def _against_comments(outcome: Checked, source: Source, options: argparse.Namespace) -> Checked:
    """Return the outcome under `--verify-diagnostics`, where the errors are mismatches with the comments."""
    faults = verify_diagnostics(
        source, outcome.report.diagnostics, only_expected=options.verify == "only-expected"
    )
    report = replace(outcome.report, diagnostics=faults)
    is_over_limit = outcome.status is Status.USAGE and not report.ok
    verdicts = {Status.OK: "as expected", Status.INVALID: "not as expected"}
    return outcome._replace(
        first_line=source.first_line if options.split_input_file else None,
        status=Status.USAGE if is_over_limit else report.status,
        report=report,
        verdict=verdicts.get(report.status),
    )


def _diagnostics(path: str, error: Error) -> tuple[Diagnostic, ...]:
    return error.diagnostics or (Diagnostic("error", "unreadable", str(error), path),)


def _print(outcome: Checked, explain: bool) -> None:
    report = outcome.report
    show(report.diagnostics)
    name = printable(outcome.path if outcome.first_line is None else f"{outcome.path}:{outcome.first_line}")
    verdict = "not read" if outcome.status is Status.USAGE else outcome.verdict or report.verdict
    print(f"{name}: {verdict}")
    for feature, reason in report.needed_by.items() if explain else ():
        place = "" if reason.line is None else f" at line {reason.line}"
        print(printable(f"  {feature}: {reason.operator}{place} ({reason.cause})"))
    if outcome.requirements is not None:
        print(outcome.requirements)
    sys.stdout.flush()  # to keep each verdict after its diagnostics in a shared pipe


def _record(outcome: Checked) -> dict[str, Any]:
    report = outcome.report
    keys = ("severity", "code", "message", "line", "column", "notes", "remedy")
    record = {
        "path": outcome.path,
        "ok": outcome.status is Status.OK,
        "diagnostics": [{key: getattr(each, key) for key in keys} for each in report.diagnostics],
        "minimal_target": report.minimal_target and asdict(report.minimal_target),
        "needed_by": {feature: reason._asdict() for feature, reason in report.needed_by.items()},
    }
    if outcome.requirements is not None:
        record["spirv"] = asdict(outcome.requirements)
    return record
