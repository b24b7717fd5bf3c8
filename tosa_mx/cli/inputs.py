"""A model's inputs, as a command line gives them: in one file, as `NAME=FILE`, or made up."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tosa_mx.api import check_random_flags, with_random_inputs, write_inputs
from tosa_mx.cli.options import natural, npz_file
from tosa_mx.cli.terminal import say
from tosa_mx.diagnostics import clip, quoted
from tosa_mx.errors import UsageError
from tosa_mx.interpreter import Settings
from tosa_mx.ir import Function, Model
from tosa_mx.limits import MAX_LOOP_ITERATIONS, MAX_TENSOR_BYTES
from tosa_mx.numerics import Tensor
from tosa_mx.tensor_files import Wanted, read_given_inputs, wanted_inputs


def add_random(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("random inputs")
    group.add_argument("--random", action="store_true", help="make up each input that no file gives")
    group.add_argument("--seed", type=natural, metavar="N", help="for --random (default 0)")
    group.add_argument("--save-inputs", type=npz_file, metavar="FILE.npz", help="save the inputs of this run")


def refuse_idle_random_flags(options: argparse.Namespace) -> None:
    check_random_flags(options.random, options.seed, options.save_inputs)


def gather_inputs(
    sources: Sequence[str],
    model: Model,
    function: Function,
    options: argparse.Namespace,
    max_bytes: int = MAX_TENSOR_BYTES,
    max_iterations: int = MAX_LOOP_ITERATIONS,
) -> list[Tensor]:
    """A tensor for each input of a checked function. `options` holds the flags of `add_random`."""
    refuse_idle_random_flags(options)
    wanted = wanted_inputs(function)
    named, common = _sort_sources(sources, wanted)
    given = read_given_inputs(
        wanted, named, common, max_bytes, may_lack_some=options.random, allow_overflow=options.allow_overflow
    )
    missing = [index for index in range(len(wanted)) if index not in given]
    if missing and not options.random:
        raise UsageError(
            f"@{clip(function.name)} needs {_listed([wanted[index] for index in missing])}; "
            "name a file that holds them, give each as NAME=FILE, or pass --random"
        )
    settings = Settings(max_iterations=max_iterations, max_tensor_bytes=max_bytes)
    tensors = with_random_inputs(model, function, given, options.seed, settings)
    if drawn := [replace(wanted[index], type=tensors[index].type) for index in missing]:
        say("note", f"seed {options.seed or 0} made up {_listed(drawn)}")
    return tensors


def save_inputs(inputs: Sequence[Tensor], function: Function, options: argparse.Namespace) -> None:
    """Does nothing without --save-inputs."""
    if options.save_inputs is not None:
        write_inputs(options.save_inputs, inputs, function)


def _sort_sources(sources: Sequence[str], wanted: Sequence[Wanted]) -> tuple[dict[int, Path], Path | None]:
    """The files of single inputs, by position, and the file that holds the others."""
    named: dict[int, Path] = {}
    common = []
    for source in sources:
        if "=" not in source or os.path.lexists(source):  # a file may be called `lr=0.1.npz`
            common.append(Path(source))
            continue
        index, path = _assignment(source, wanted)
        if index in named:
            raise UsageError(f"the input {quoted(wanted[index].names[0])} is given twice")
        named[index] = path
    if len(common) > 1:
        names = clip(" ".join(f"{item.names[0]}=FILE" for item in wanted), 400) or "the model has no inputs"
        raise UsageError(f"cannot tell which input each of {len(common)} files is for; name them: {names}")
    if common and named and len(named) == len(wanted):
        raise UsageError(f"{common[0]} would not be used, since each input is given as NAME=FILE")
    return named, common[0] if common else None


def _assignment(source: str, wanted: Sequence[Wanted]) -> tuple[int, Path]:
    """Both the name and the file may have an `=` of their own."""
    positions = {name: index for index, item in enumerate(wanted) for name in item.names}
    for name in sorted(positions, key=len, reverse=True):
        if source.startswith((f"{name}=", f"%{name}=")):
            if not (file := source.partition(f"{name}=")[2]):
                raise UsageError(f"name a file after {quoted(source)}")
            return positions[name], Path(os.path.expanduser(file))  # noqa: PTH111 (Path's raises on ~nobody)
    raise UsageError(
        f"{quoted(source)} is no file, and the model has no input {quoted(source.partition('=')[0])}; "
        f"it takes {_listed(wanted) or 'none'}"
    )


def _listed(inputs: Sequence[Wanted]) -> str:
    return ", ".join(clip(f"{item.names[0]}: {item.type}", 400) for item in inputs)
