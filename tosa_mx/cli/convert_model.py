"""`tosa-mx convert` for a model: write it in another form, after any rewrites that were asked for."""

import argparse
import re
import sys
from dataclasses import replace
from functools import partial

from tosa_mx.api import remind_of_scale_rule, scale_rule_for
from tosa_mx.cli import convert_tensors
from tosa_mx.cli.options import legalized
from tosa_mx.cli.terminal import say, show
from tosa_mx.interpreter import scale_rule_of
from tosa_mx.ir import Dimensions, Model, chooses_scales, with_scale_rule
from tosa_mx.model_files import convert_model, tolerated_errors
from tosa_mx.numerics import block_format
from tosa_mx.support.diagnostics import printable
from tosa_mx.support.errors import InvalidModelError, Status, UsageError
from tosa_mx.tensor_files import SUFFIXES, container_named


def main(options: argparse.Namespace) -> Status:
    _refuse_inapplicable_flags(options)
    quantizer = None if options.to is None else _Quantizer(options)
    lowerer = _Lowerer() if options.lower else None
    show(
        convert_model(
            options.input,
            options.output,
            upgrade=options.upgrade,
            generic=options.generic,
            first_rewrite=partial(_prepared, options=options),
            last_rewrites=[rewrite for rewrite in (quantizer, lowerer) if rewrite],
        )
    )
    if quantizer:
        quantizer.report()
    if lowerer:
        lowerer.report()
    return Status.OK


def _prepared(model: Model, options: argparse.Namespace) -> Model:
    """Return the model after `--legalize` and `--shape`, with any `--scale-rule` that came without `--to`."""
    model = legalized(model, options)
    if options.shape:
        model = _sized(model, options.shape)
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


def named_shape(text: str) -> tuple[str, Dimensions]:
    """Parse the argument of `--shape`, such as `x=1x128`. A size of `?` stays unknown."""
    name, _, shape = text.rpartition("=")
    sizes = shape.split("x")
    if not name or not all(re.fullmatch(r"[1-9][0-9]{0,17}|\?", size) for size in sizes):
        raise argparse.ArgumentTypeError(
            f"expected an input's name and its sizes, as in x=1x128, not {text!r}"
        )
    return name, tuple(None if size == "?" else int(size) for size in sizes)


def _sized(model: Model, shapes: list[tuple[str, Dimensions]]) -> Model:
    from tosa_mx.rewrites import with_input_shapes

    tolerated_errors(model)
    sized = with_input_shapes(model, shapes)
    try:
        tolerated_errors(sized)
    except InvalidModelError as error:
        remedy = "the model does not take the sizes given with --shape"
        raise InvalidModelError([replace(each, remedy=remedy) for each in error.diagnostics]) from None
    return sized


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


class _Quantizer:
    """The rewrite for `--to`. It keeps its summary, to be reported once the file has been written."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._block = block_format(options.to, "the type that a model is quantised --to")

    def __call__(self, model: Model) -> Model:
        from tosa_mx.quantization import Recipe, quantize_model

        options = self._options
        recipe = Recipe(
            self._block,
            options.weights_only,
            tuple(options.keep or ()),
            options.scale_rule,
            options.allow_overflow,
        )
        model, self._summary = quantize_model(model, recipe)
        return model

    def report(self) -> None:
        is_piped = str(self._options.output) == "-"
        output = "<stdout>" if is_piped else self._options.output
        lines = [*self._summary.reasons(), printable(f"{output}: {self._summary.total()}")]
        print(*lines, sep="\n", file=sys.stderr if is_piped else sys.stdout, flush=True)


class _Lowerer:
    """The rewrite for `--lower`. It keeps its notes, to be reported once the file has been written."""

    def __call__(self, model: Model) -> Model:
        from tosa_mx.lowering import lower_model

        self._lowered = lower_model(model, scale_rule_of(model) if chooses_scales(model) else "tosa")
        return self._lowered.model

    def report(self) -> None:
        show(self._lowered.warnings)
        for note in self._lowered.notes:
            say("lowered", f"{self._lowered.model.source.path}: {note}")
