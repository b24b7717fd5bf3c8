"""Flags that several commands share."""

import argparse
import os
from pathlib import Path

from tosa_mx.cli.terminal import say
from tosa_mx.diagnostics import quoted
from tosa_mx.ir import Model, all_operations
from tosa_mx.limits import MAX_LOOP_ITERATIONS, MAX_TENSOR_BYTES
from tosa_mx.spec import Target
from tosa_mx.verdicts import legalize_and_describe

_EXPORTERS_RULE = (
    "this model casts with tosa.cast_to_block_scaled, so it is probably from ExecuTorch, whose rule is "
    "rceil. Pass --scale-rule rceil to match PyTorch, or --scale-rule tosa (in use now) to match Arm's model"
)


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "target", "Naming profiles or extensions turns off every other extension."
    )
    group.add_argument("--spec-version", metavar="1.0|1.1.draft")
    group.add_argument("--profiles", metavar="A,B", help="pro_int, pro_fp")
    group.add_argument("--extensions", metavar="A,B", help="as in MLIR (mx_common) or TOSA (EXT-MX-COMMON)")
    group.add_argument("--level", metavar="8k|none")


def target_from(options: argparse.Namespace) -> Target:
    return Target(
        spec_version=options.spec_version,
        level=options.level,
        profiles=options.profiles,
        extensions=options.extensions,
    )


def add_legalize(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--legalize",
        action="store_true",
        help="first make an exported model valid TOSA, and list the changes",
    )


def legalized(model: Model, options: argparse.Namespace) -> Model:
    """The model as `--legalize` asks for it. Each kind of change gets a line on standard error."""
    if not options.legalize:
        return model
    legal, changes = legalize_and_describe(model)
    for change in changes:
        say("legalized", f"{model.source.path}: {change}")
    return legal


def add_scale_rule(parser: argparse.ArgumentParser, default: str = "tosa") -> None:
    """`default` is for the help. The option is None unless it is given, so that a command can tell."""
    from tosa_mx.numerics import SCALE_RULES

    parser.add_argument(
        "--scale-rule", choices=list(SCALE_RULES), help=f"how a block's scale is chosen (default: {default})"
    )


def scale_rule_for(model: Model, options: argparse.Namespace) -> str:
    """A model cannot record its rule, so a likely mismatch gets a note."""
    if options.scale_rule is None and casts_as_executorch(model):
        say("note", _EXPORTERS_RULE)
    return str(options.scale_rule or "tosa")


def casts_as_executorch(model: Model) -> bool:
    return any(operation.name == "tosa.cast_to_block_scaled" for operation in all_operations(model))


def add_allow_overflow(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-overflow",
        action="store_true",
        help="let a finite number become Inf or NaN in a type that cannot hold it",
    )


def add_iteration_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-iterations",
        type=natural,
        default=MAX_LOOP_ITERATIONS,
        metavar="N",
        help="stop a while_loop after N iterations (default %(default)s)",
    )


def add_tensor_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-tensor-bytes",
        type=natural,
        default=MAX_TENSOR_BYTES,
        metavar="N",
        help="refuse a tensor of over N bytes (default %(default)s)",
    )


def natural(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a whole number of 0 or more")
    return int(text)


def output_file(text: str) -> Path:
    """`Path` drops the slash of `newdir/`, which would then be written as a file."""
    if os.path.basename(text) in ("", ".", "..") or os.path.isdir(text):  # noqa: PTH112, PTH119
        raise argparse.ArgumentTypeError(f"{quoted(text)} names a folder; give the name of a file to write")
    return Path(text)


def npz_file(text: str) -> Path:
    path = output_file(text)
    if path.suffix in (".npy", ".safetensors", ".gguf", ".mlir", ".tosa"):
        raise argparse.ArgumentTypeError(f"an npz archive is written, so {quoted(text)} would be misnamed")
    return path
