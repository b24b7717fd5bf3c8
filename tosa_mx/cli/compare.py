"""`tosa-mx compare`: a model against a device or its results, or against a second model."""

import argparse
import math
from pathlib import Path

from tosa_mx.api import check_random_flags
from tosa_mx.cli import options as flags
from tosa_mx.cli.inputs import add_random, given_inputs, note_random_inputs
from tosa_mx.cli.terminal import say, show
from tosa_mx.comparing import REQUIREMENTS, Criteria, DeviceError, Job, Subject, device_from
from tosa_mx.ir import entry_function
from tosa_mx.model_files import load
from tosa_mx.numerics import Tensor
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.tensor_files import holds_results
from tosa_mx.verdicts import require_valid


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="MLIR text or .tosa; - is standard input")
    parser.add_argument(
        "other",
        nargs="?",
        type=Path,
        metavar="OTHER",
        help="a second model, or a device's results, named as `run --keep-intermediates` names them",
    )
    parser.add_argument(
        "--device",
        metavar="COMMAND",
        help="get the results from this command instead of OTHER; it must run the file {model} (text) or "
        "{tosa} (flatbuffer) on {inputs}, and write {outputs}",
    )
    parser.add_argument(
        "--device-timeout",
        type=float,
        metavar="SECONDS",
        help=f"the time that each run of the device may take (default: {limits.DEVICE_SECONDS})",
    )
    parser.add_argument(
        "--inputs",
        action="append",
        default=[],
        metavar="FILE|NAME=FILE",
        help="the model's inputs; may be repeated (default: take them from the results)",
    )
    add_random(parser)
    parser.add_argument(
        "--min-sqnr",
        type=_decibels,
        metavar="DB",
        help="the signal-to-noise ratio that every float output must reach; "
        "a float that has no other verdict passes if it reaches it",
    )
    parser.add_argument(
        "--require",
        choices=REQUIREMENTS,
        default="accurate",
        help="spec passes any value within TOSA's bounds, however wide they are; accurate, the default, "
        "also needs an error that rounding explains",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="GLOB",
        help="do not fail the values whose name, loc or operator matches, unless they fall short of "
        "--min-sqnr; may be repeated",
    )
    parser.add_argument(
        "--rank", action="store_true", help="with two models, list the changed operators that add most noise"
    )
    parser.add_argument(
        "--extract",
        type=Path,
        metavar="DIR",
        help="write a small model and its data that show the first failure, for a bug report",
    )
    parser.add_argument(
        "--plot",
        type=flags.output_file,
        metavar="FILE",
        help="plot each value's signal-to-noise ratio (SQNR) in a .png, .svg or .pdf file",
    )
    parser.add_argument("--format", choices=["text", "json"], default="text", help="default: %(default)s")
    parser.add_argument(
        "--entry", metavar="NAME", help="the function to run (default: main, or the only public one)"
    )
    flags.add_legalize(parser)
    flags.add_scale_rule(parser, "the rule that each model records, or else tosa")
    flags.add_design(parser, "casts and block-scaled products must match it bit for bit")
    flags.add_allow_overflow(parser)
    flags.add_iteration_limit(parser)
    flags.add_tensor_limit(parser)
    flags.add_target(parser)


def main(options: argparse.Namespace) -> Status:
    check_random_flags(options.random, options.seed, options.save_inputs)
    criteria = Criteria(options.min_sqnr, options.require, tuple(options.allow))
    files = options.save_inputs, options.extract, options.plot
    job = Job(criteria, options.seed, options.rank, options.allow_overflow, *files)
    if (options.other is None) == (options.device is None):
        raise UsageError(
            "give exactly one of OTHER, which is results or a second model, and --device COMMAND"
        )
    device = device_from(options.device, options.device_timeout)
    if options.model == str(options.other) == "-":
        raise UsageError("only one of the two models can come from standard input")
    if options.rank and options.format == "json":
        raise UsageError("--rank adds to the text report, so does not go with --format json")
    subject = _subject(options.model, options)
    has_inputs = bool(options.inputs or options.random)

    def required_inputs(who_needs: str) -> dict[int, Tensor]:
        if subject.function.inputs and not has_inputs:
            raise UsageError(
                f"{who_needs} inputs: give --inputs FILE, --inputs NAME=FILE for each, or --random"
            )
        return given_inputs(options.inputs, subject.function, options)

    given: dict[int, Tensor] | None
    if device:
        given = required_inputs("a device needs")
        try:
            comparison, inputs = job.run_device(subject, device, given)
        except DeviceError as error:
            for line in error.printed:
                say("note", f"the device printed: {line}")
            raise
    elif holds_results(options.other):
        with subject.open_results(options.other) as results:
            given = given_inputs(options.inputs, subject.function, options) if has_inputs else None
            comparison, inputs = job.judge(subject, results, given)
    else:
        other = _subject(str(options.other), options)
        given = required_inputs("two models need")
        comparison, inputs = job.compare(subject, other, given)
    if given is not None:
        note_random_inputs(subject.function, given, inputs, options)
    comparison = job.write_files(comparison, subject, inputs, str(options.other or "the device"))
    print(comparison.json() if options.format == "json" else comparison)
    return comparison.status


def _subject(path: str, options: argparse.Namespace) -> Subject:
    target = flags.target_from(options)
    model = flags.legalized(load(path), options)
    show(require_valid(model, target).diagnostics)
    settings = flags.settings_for(model, options)
    return Subject(model, entry_function(model, options.entry), settings)


def _decibels(text: str) -> float:
    try:
        decibels = float(text)
    except ValueError:
        decibels = math.nan
    if math.isnan(decibels):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a number of decibels")
    return decibels
