"""`tosa-mx convert`: a model to another form, or tensors to another kind of file or another type."""

import argparse
import os
import re
from pathlib import Path

from tosa_mx.cli import convert_tensors
from tosa_mx.cli.options import add_allow_overflow, add_legalize, add_scale_rule
from tosa_mx.ir import Dimensions
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.support.output import protecting_inputs
from tosa_mx.tensor_files import SUFFIXES, container_named, holds_tensors, not_a_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", metavar="IN", type=Path, help=f"a model, tensors ({SUFFIXES}), or a folder of shards"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        type=Path,
        required=True,
        help="the file to write, whose suffix chooses the format; a folder, for a checkpoint; "
        "or -, to print a model's text",
    )
    types = ", ".join(convert_tensors.RESULT_FORMATS)
    parser.add_argument(
        "--to",
        metavar="TYPE",
        help=f"the MX type to quantise to, or the float type to dequantise to: {types} "
        "(default: keep every type)",
    )
    parser.add_argument(
        "--keep",
        action="append",
        metavar="GLOB",
        help="with --to, leave the matching tensors or layers as they are; may be repeated",
    )
    add_allow_overflow(parser)
    add_scale_rule(parser, "the rule that the model records, or else tosa")
    models = parser.add_argument_group(
        "models", "The rewrites are applied in this order: --legalize, --shape, --upgrade, --to, --lower."
    )
    add_legalize(models)
    models.add_argument(
        "--shape",
        action="append",
        type=_named_shape,
        metavar="NAME=1x128",
        help="give an input this shape, and work out every ? size that follows from it; may be repeated",
    )
    models.add_argument(
        "--upgrade", action="store_true", help="replace the deprecated *_block_scaled operators"
    )
    models.add_argument(
        "--weights-only", action="store_true", help="with --to, leave the activations in float"
    )
    models.add_argument(
        "--lower",
        action="store_true",
        help="rewrite the model as plain TOSA 1.0 with the same numerics, for compilers that lack MX types",
    )
    models.add_argument(
        "--generic",
        action="store_true",
        help="write the text in MLIR's generic form, which IREE, torch-mlir and older tools read",
    )
    convert_tensors.add_arguments(parser)


def main(options: argparse.Namespace) -> Status:
    # A file may be rewritten in place, if it stays the same kind of file and loses nothing.
    lossy_flags = (options.select, options.exclude, options.drop_axis)
    lossy_rewrites = (options.legalize, options.shape, options.lower)
    keeps_all = options.to is None and not any((*lossy_flags, *lossy_rewrites))
    in_place = options.input.suffix == options.output.suffix and (
        os.path.realpath(options.input) == os.path.realpath(options.output)
    )
    with protecting_inputs(not (keeps_all and in_place)):
        return _convert(options)


def _convert(options: argparse.Namespace) -> Status:
    if str(options.input) != "-":
        options.input.stat()  # a missing file is neither a model nor tensors
        if holds_tensors(options.input):
            return _convert_tensors(options)
    if container_named(options.output) and not options.input.is_file():
        raise not_a_file(options.input)
    from tosa_mx.cli import convert_model  # Converting tensors starts sooner without the rewrites.

    return convert_model.main(options)


def _convert_tensors(options: argparse.Namespace) -> Status:
    for_models = {
        "--upgrade": options.upgrade,
        "--legalize": options.legalize,
        "--lower": options.lower,
        "--generic": options.generic,
        "--shape": options.shape,
        "--weights-only": options.weights_only,
    }
    for flag, is_given in for_models.items():
        if is_given:
            raise UsageError(f"{flag} is for a model, and {options.input} holds tensors")
    return convert_tensors.main(options)


def _named_shape(text: str) -> tuple[str, Dimensions]:
    """Parse the argument of `--shape`, such as `x=1x128`. A size of `?` stays unknown."""
    name, _, shape = text.rpartition("=")
    sizes = shape.split("x")
    if not name or not all(re.fullmatch(r"[1-9][0-9]{0,17}|\?", size) for size in sizes):
        raise argparse.ArgumentTypeError(
            f"expected an input's name and its sizes, as in x=1x128, not {quoted(text)}"
        )
    return name, tuple(None if size == "?" else int(size) for size in sizes)
