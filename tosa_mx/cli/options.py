"""Flags that several commands share."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tosa_mx.cli.terminal import say
from tosa_mx.ir import Model
from tosa_mx.spec import Target
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.limits import MAX_LOOP_ITERATIONS, MAX_TENSOR_BYTES
from tosa_mx.verdicts import legalize_and_describe

if TYPE_CHECKING:
    from tosa_mx.interpreter import Settings


def add_target(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "target",
        "These override any tosa.target_env of a model. If you name any profiles or extensions, "
        "only the extensions that you name are allowed.",
    )
    group.add_argument("--spec-version", metavar="1.0|1.1.draft", help="the version of the specification")
    group.add_argument("--profiles", metavar="A,B", help="the profiles to allow: pro_int, pro_fp")
    group.add_argument(
        "--extensions",
        metavar="A,B",
        help="the extensions to allow, named as in MLIR (mx_common) or TOSA (EXT-MX-COMMON)",
    )
    group.add_argument("--level", metavar="8k|none", help="the level whose limits apply")


def target_from(options: argparse.Namespace) -> Target:
    return Target(
        spec_version=options.spec_version,
        level=options.level,
        profiles=options.profiles,
        extensions=options.extensions,
    )


def add_legalize(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--legalize",
        action="store_true",
        help="first rewrite an exported model as valid TOSA, and list the changes",
    )
    parser.set_defaults(allow_overflow=False)  # for a command that lacks that flag


def legalized(model: Model, options: argparse.Namespace) -> Model:
    """Return the model, legalized if `--legalize` was given. Each kind of change goes to standard error."""
    if not options.legalize:
        return model
    legal, changes = legalize_and_describe(model, options.allow_overflow)
    for change in changes:
        say("legalized", f"{model.source.path}: {change}")
    return legal


def add_excluded_cases(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="GLOB",
        help="leave out the cases that match, such as '*-large-*'; may be repeated",
    )


def add_scale_rule(parser: argparse.ArgumentParser, default: str) -> None:
    """Add `--scale-rule`. `default` appears only in the help, and the option is None unless it is given."""
    from tosa_mx.numerics import SCALE_RULES

    parser.add_argument(
        "--scale-rule", choices=list(SCALE_RULES), help=f"how a block's scale is chosen (default: {default})"
    )


def add_design(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--design", metavar="NAME|FILE", help=f"a preset or a design file: {purpose}")


def settings_for(model: Model, options: argparse.Namespace) -> "Settings":
    """Return how to run the model, with a note if its record selects another scale rule than the default."""
    from tosa_mx import api

    limits = options.max_iterations, options.max_tensor_bytes
    settings = api.settings_for(model, options.scale_rule, options.design, *limits)
    if options.scale_rule is None and settings.scale_rule != "tosa":
        say(
            "note",
            f"{model.source.path} records the scale rule {settings.scale_rule}, so its casts follow that",
        )
    return settings


def add_allow_overflow(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-overflow",
        action="store_true",
        help="continue even if a number overflows its type, or a whole tensor underflows to zero",
    )


def add_iteration_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-iterations",
        type=natural,
        default=MAX_LOOP_ITERATIONS,
        metavar="N",
        help="fail if a while_loop takes more than N iterations (default: %(default)s)",
    )


def add_tensor_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-tensor-bytes",
        type=natural,
        default=MAX_TENSOR_BYTES,
        metavar="N",
        help="refuse a tensor of over N bytes (default: %(default)s)",
    )


def natural(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not a whole number of 0 or more")
    return int(text)


def output_file(text: str) -> Path:
    """Parse the name of an output file, and refuse a folder.

    The text is tested first, because `Path` drops the slash of `newdir/`, which would then name a file.
    """
    if os.path.basename(text) in ("", ".", "..") or os.path.isdir(text):  # noqa: PTH112, PTH119
        raise argparse.ArgumentTypeError(f"{quoted(text)} names a folder; give the name of a file to write")
    return Path(text)


def npz_file(text: str) -> Path:
    path = output_file(text)
    if path.suffix in (".npy", ".safetensors", ".gguf", ".mlir", ".tosa"):
        raise argparse.ArgumentTypeError(f"an npz archive is written, so {quoted(text)} would be misnamed")
    return path
