"""`tosa-mx run`: check a model, run it, and print or save its results."""

import argparse
from collections.abc import Iterable, Mapping
from pathlib import Path

from tosa_mx.api import check_random_flags, with_random_inputs, write_inputs
from tosa_mx.cli import options as flags
from tosa_mx.cli.inputs import add_random, given_inputs, note_random_inputs
from tosa_mx.cli.terminal import progress_if_long, show
from tosa_mx.interpreter import OperationCounter, Settings, execute, handed_over
from tosa_mx.ir import Function, Model, awaits_scale_rule, chooses_scales, entry_function, output_names
from tosa_mx.model_files import load
from tosa_mx.numerics import Tensor, real_values
from tosa_mx.support.diagnostics import clip, printable
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.support.output import together
from tosa_mx.tensor_files import (
    SUFFIXES,
    ArmFolder,
    is_coded,
    wanted_inputs,
    with_original_outputs,
    write_npz,
)
from tosa_mx.verdicts import require_valid


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help="MLIR text or .tosa; - is standard input")
    parser.add_argument(
        "inputs",
        nargs="*",
        default=[],
        metavar="INPUTS",
        help=f"one file that holds all the inputs ({SUFFIXES}), or NAME=FILE for each input",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=flags.npz_file,
        metavar="OUTPUTS.npz",
        help="save the results in this file (default: print them)",
    )
    parser.add_argument(
        "--entry", metavar="NAME", help="the function to run (default: main, or the only public one)"
    )
    flags.add_legalize(parser)
    flags.add_scale_rule(parser, "the rule that the model records, or else tosa")
    flags.add_design(
        parser, "compute casts and block-scaled dot products as it says, rather than as TOSA does"
    )
    flags.add_allow_overflow(parser)
    parser.add_argument(
        "--keep-intermediates",
        action="store_true",
        help="also save or print every intermediate value, under its SSA name",
    )
    flags.add_iteration_limit(parser)
    flags.add_tensor_limit(parser)
    add_random(parser)
    arm = parser.add_argument_group(
        "Arm's test folders", "Give --test-desc in place of MODEL, INPUTS and -o. The level defaults to 8k."
    )
    arm.add_argument(
        "--test-desc", type=Path, metavar="desc.json", help="run the test that this file describes"
    )
    arm.add_argument(
        "--output-dir",
        type=Path,
        metavar="DIR",
        help="write the results here (default: the folder of desc.json)",
    )
    arm.add_argument(
        "--load-variables", action="store_true", help="read each variable's initial value from its file"
    )
    flags.add_target(parser)


def main(options: argparse.Namespace) -> Status:
    if options.test_desc is None:
        _run_model(options)
    else:
        _run_test_folder(options)
    return Status.OK


def _run_model(options: argparse.Namespace) -> None:
    if options.model is None:
        raise UsageError("give MODEL [INPUTS] [-o OUTPUTS.npz], or --test-desc desc.json")
    if options.output_dir is not None or options.load_variables:
        raise UsageError("--output-dir and --load-variables go with --test-desc")
    check_random_flags(options.random, options.seed, options.save_inputs)
    model, function = _checked(options.model, options)
    settings = flags.settings_for(model, options)
    inputs = _inputs(model, function, settings, options)
    results = _execute(
        model, function, inputs if options.save_inputs else handed_over(inputs), settings, options
    )
    results = with_original_outputs(results, function)
    with together():
        if options.save_inputs is not None:
            write_inputs(options.save_inputs, inputs, function)
        if options.output is not None:
            write_npz(options.output, results)
    _print(results, function, _remark(model, settings, options), with_values=options.output is None)


def _inputs(
    model: Model, function: Function, settings: Settings, options: argparse.Namespace
) -> list[Tensor]:
    given = given_inputs(options.inputs, function, options)
    inputs = with_random_inputs(model, function, given, options.seed, settings)
    note_random_inputs(function, given, inputs, options)
    return inputs


def _run_test_folder(options: argparse.Namespace) -> None:
    if options.model is not None or options.output is not None:
        raise UsageError("--test-desc names the model and the files; leave out MODEL, INPUTS and -o")
    if options.random or options.seed is not None or options.save_inputs is not None:
        raise UsageError("--test-desc names the inputs; leave out --random, --seed and --save-inputs")
    folder = ArmFolder(options.test_desc, options.output_dir)
    options.level = options.level or "8k"
    model, function = _checked(folder.model, options)
    inputs = folder.read_inputs(
        wanted_inputs(function), options.max_tensor_bytes, allow_overflow=options.allow_overflow
    )
    variables = {}
    if options.load_variables:
        variables = folder.read_variables(
            model, options.max_tensor_bytes, allow_overflow=options.allow_overflow
        )
    if options.scale_rule is None and awaits_scale_rule(model):
        options.scale_rule = "tosa"  # as in Arm's model, whatever the exporter did
    settings = flags.settings_for(model, options)
    results = _execute(model, function, handed_over(inputs), settings, options, variables)
    folder.write(model, function, results, variables)
    _print(results, function, _remark(model, settings, options), with_values=False)


def _checked(path: str | Path, options: argparse.Namespace) -> tuple[Model, Function]:
    target = flags.target_from(options)
    model = flags.legalized(load(path), options)
    show(require_valid(model, target).diagnostics)
    return model, entry_function(model, options.entry)


def _execute(
    model: Model,
    function: Function,
    inputs: Iterable[Tensor],
    settings: Settings,
    options: argparse.Namespace,
    variables: dict[str, Tensor] | None = None,
) -> dict[str, Tensor]:
    assert function.body is not None
    counter = OperationCounter()
    with progress_if_long("running", lambda: counter.begun, len(function.body.operations)):
        return execute(
            model,
            function,
            inputs,
            settings,
            keep_intermediates=options.keep_intermediates,
            variables=variables,
            hook=counter,
            # With --test-desc we stand in for Arm's model, so each cast must give the result that it gives.
            refuse_doubtful_casts=not options.allow_overflow and options.test_desc is None,
        )


def _remark(model: Model, settings: Settings, options: argparse.Namespace) -> str:
    """Return what follows each output's type, to say whose numerics gave it."""
    if options.design is not None:
        return f" (design {printable(options.design)})"
    return f" (scale rule {settings.scale_rule})" if chooses_scales(model) else ""


def _print(results: Mapping[str, Tensor], function: Function, note: str, with_values: bool) -> None:
    outputs = set(output_names(function))
    for name, tensor in results.items():
        is_output = name in outputs
        print(f"{printable(clip(name, 200))}: {tensor.type}{note if is_output else ''}")
        if with_values:
            print(real_values(tensor) if is_coded(tensor.format) else tensor.data)
