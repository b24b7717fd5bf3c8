"""`tosa-mx convert` for a model: write it in another form, after any rewrites that were asked for."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from tosa_mx.api import remind_of_scale_rule, scale_rule_for
from tosa_mx.cli import convert_tensors
from tosa_mx.cli.options import legalized
from tosa_mx.cli.terminal import say, show
from tosa_mx.interpreter import scale_rule_of
from tosa_mx.ir import Dimensions, Model, chooses_scales, with_scale_rule
from tosa_mx.lowering import lower_model
from tosa_mx.model_files import as_warning, inlined, load, names_flatbuffer, tolerated_errors, write_model
from tosa_mx.numerics import block_format
from tosa_mx.quantization import Recipe, Summary, quantize_model
from tosa_mx.rewrites import upgrade_model, with_input_shapes
from tosa_mx.support.diagnostics import Diagnostic, printable
from tosa_mx.support.errors import InvalidModelError, Status, UsageError
from tosa_mx.tensor_files import SUFFIXES, container_named


def main(options: argparse.Namespace) -> Status:
    _refuse_inapplicable_flags(options)
    block = (
        None if options.to is None else block_format(options.to, "the type that a model is quantised --to")
    )
    is_flatbuffer = names_flatbuffer(options.output, options.generic)
    model = legalized(load(options.input), options)
    errors, warnings = tolerated_errors(model), list(model.warnings)
    if options.shape:
        model, errors = _sized(model, options.shape)
    model = _with_given_rule(model, options)
    if is_flatbuffer:
        model, dropped = inlined(model)
        warnings += dropped

    summary = lowered = None
    if options.upgrade:
        model, not_upgraded = upgrade_model(model)
        warnings += not_upgraded
    if block:
        keep = tuple(options.keep or ())
        recipe = Recipe(block, options.weights_only, keep, options.scale_rule, options.allow_overflow)
        model, summary = quantize_model(model, recipe)
    if options.lower:
        lowered = lower_model(model, scale_rule_of(model) if chooses_scales(model) else "tosa")
        model = lowered.model
    if options.upgrade or block or options.lower:
        errors = tolerated_errors(model)

    show([*warnings, *write_model(model, options.output, options.generic), *as_warning(errors)])
    if summary:
        _print_summary(summary, options.output)
    if lowered:
        show(lowered.warnings)
        for note in lowered.notes:
            say("lowered", f"{model.source.path}: {note}")
    return Status.OK


def _with_given_rule(model: Model, options: argparse.Namespace) -> Model:
    """Return the model with a record of any `--scale-rule` that was given without `--to`."""
    if options.scale_rule is None:
        if options.upgrade or options.lower or options.to is not None:
            remind_of_scale_rule(model)
        return model
    # Quantising records the rule itself, after checking it against the model's existing casts.
    if options.to is not None:
        return model
    if not (options.upgrade or chooses_scales(model)):
        raise UsageError(f"--scale-rule needs --to, since {options.input} has no cast to a block-scaled type")
    return with_scale_rule(model, scale_rule_for(model, options.scale_rule))


def _sized(model: Model, shapes: list[tuple[str, Dimensions]]) -> tuple[Model, list[Diagnostic]]:
    """Return a checked model with the shapes of `--shape`, and the errors that it may be written with."""
    sized = with_input_shapes(model, shapes)
    try:
        return sized, tolerated_errors(sized)
    except InvalidModelError as error:
        remedy = "the model does not take the sizes given with --shape"
        raise InvalidModelError([replace(each, remedy=remedy) for each in error.diagnostics]) from None


def _refuse_inapplicable_flags(options: argparse.Namespace) -> None:
    for_tensors = {
        **convert_tensors.flags_given(options),
        f"an output named *{options.output.suffix}": container_named(options.output) is not None,
    }
    for what, is_given in for_tensors.items():
        if is_given:
            raise UsageError(f"{what} is for a file of tensors ({SUFFIXES}), and {options.input} is not one")
    for_quantising = {
        "--weights-only": options.weights_only,
        "--keep": options.keep,
    }
    for flag, is_given in for_quantising.items():
        if is_given and options.to is None:
            raise UsageError(f"{flag} applies only when quantising, with --to and an MX type")


def _print_summary(summary: Summary, output: Path) -> None:
    """Print what `--to` did. It goes to standard error if the model went to standard output."""
    is_piped = str(output) == "-"
    total = printable(f"{'<stdout>' if is_piped else output}: {summary.total()}")
    print(*summary.reasons(), total, sep="\n", file=sys.stderr if is_piped else sys.stdout, flush=True)
