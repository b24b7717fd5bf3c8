"""Reads a model's inputs from the command line: one file for all, `NAME=FILE` for each, or `--random`."""

import argparse
import os
from collections.abc import Container, Sequence
from dataclasses import replace
from pathlib import Path

from tosa_mx.cli.options import natural, npz_file
from tosa_mx.cli.terminal import say
from tosa_mx.ir import Function
from tosa_mx.numerics import Tensor
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import Wanted, read_given_inputs, wanted_inputs


def add_random(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("random inputs")
    group.add_argument(
        "--random", action="store_true", help="use random values for each input that no file gives"
    )
    group.add_argument("--seed", type=natural, metavar="N", help="the seed for --random (default: 0)")
    group.add_argument("--save-inputs", type=npz_file, metavar="FILE.npz", help="save the inputs of this run")


def given_inputs(
    sources: Sequence[str], function: Function, options: argparse.Namespace
) -> dict[int, Tensor]:
    """Read the inputs that files give, by position. Only with `--random` may some be missing."""
    wanted = wanted_inputs(function)
    named, common = _sort_sources(sources, wanted)
    given = read_given_inputs(
        wanted,
        named,
        common,
        options.max_tensor_bytes,
        may_lack_some=options.random,
        allow_overflow=options.allow_overflow,
    )
    missing = [item for index, item in enumerate(wanted) if index not in given]
    if missing and not options.random:
        raise UsageError(
            f"@{clip(function.name)} needs {_listed(missing)}; "
            "name a file that holds them, give each as NAME=FILE, or pass --random"
        )
    return given


def note_random_inputs(
    function: Function, given: Container[int], inputs: Sequence[Tensor], options: argparse.Namespace
) -> None:
    """Say which inputs were made up, and with what shapes."""
    pairs = enumerate(zip(wanted_inputs(function), inputs, strict=True))
    if drawn := [replace(item, type=tensor.type) for index, (item, tensor) in pairs if index not in given]:
        say("note", f"seed {options.seed or 0} made up {_listed(drawn)}")


def _sort_sources(sources: Sequence[str], wanted: Sequence[Wanted]) -> tuple[dict[int, Path], Path | None]:
    """Return the files given as `NAME=FILE`, by input position, and the file that holds the other inputs."""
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
    """Return the input position and the path in `NAME=FILE`. Either part may contain an `=` of its own."""
    positions = {name: index for index, item in enumerate(wanted) for name in item.names}
    for name in sorted(positions, key=len, reverse=True):
        if source.startswith((f"{name}=", f"%{name}=")):
            if not (file := source.partition(f"{name}=")[2]):
                raise UsageError(f"name a file after {quoted(source)}")
            return positions[name], Path(os.path.expanduser(file))  # noqa: PTH111 (Path's raises on ~nobody)
    raise UsageError(
        f"{quoted(source)} is not a file, and the model has no input {quoted(source.partition('=')[0])}; "
        f"it takes {_listed(wanted) or 'none'}"
    )


def _listed(inputs: Sequence[Wanted]) -> str:
    return ", ".join(clip(f"{item.names[0]}: {item.type}", 400) for item in inputs)
