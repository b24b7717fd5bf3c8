"""`tosa-mx generate`."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tosa_mx.cli.options import add_excluded_cases, add_scale_rule, add_target, natural, target_from
from tosa_mx.cli.terminal import progress, say
from tosa_mx.designs import PRESETS, Design, unused_choices
from tosa_mx.designs.accumulator import DotProduct, dot_products
from tosa_mx.support.diagnostics import plural, printable, quoted
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.support.limits import MAX_DOT_LENGTH
from tosa_mx.tensor_files import open_tensors
from tosa_mx.vectors import LAYOUTS, Case, all_cases, choose, own_cases, shard, write_suite


def add_arguments(parser: argparse.ArgumentParser) -> None:
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="SUITE",
        help="the folder to write, which must be new, empty, or a suite to replace",
    )
    action.add_argument("--list", action="store_true", help="print the cases, and write nothing")
    parser.add_argument(
        "--layout",
        choices=list(LAYOUTS),
        default="npz",
        help="the files to write: npz (the default), arm for Arm's reference model, or hex for $readmemh",
    )
    parser.add_argument(
        "--seed", type=natural, default=0, metavar="N", help="the seed for the random cases (default: 0)"
    )
    parser.add_argument(
        "--select",
        action="append",
        default=[],
        metavar="GLOB",
        help="keep only the cases that match, such as 'f32-to-mx*'; dot products are written only if "
        "a glob such as 'dot-*' selects them; may be repeated",
    )
    add_excluded_cases(parser)
    parser.add_argument(
        "--shard",
        type=_shard,
        default=(1, 1),
        metavar="K/N",
        help="split the suite into N parts, and write only part K, counting from 1",
    )
    parser.add_argument(
        "--design",
        default="tosa",
        metavar="NAME|FILE.toml",
        help=f"what the unit under test is meant to do: a design file, or one of {', '.join(PRESETS)} "
        "(default: tosa)",
    )
    add_scale_rule(parser, "the design's rule")
    parser.add_argument("--inputs", type=Path, metavar="FILE", help="make the cases from your own tensors")
    unit = parser.add_argument_group("dot products")
    unit.add_argument("--length", type=_length, metavar="N", help="give every row N elements")
    unit.add_argument(
        "--addend", action="store_true", help="test C + dot(A, B), with C as a third operand, arg2"
    )
    unit.add_argument("--batch", action="store_true", help="add cases whose batch size is above 1")
    add_target(parser)


def main(options: argparse.Namespace) -> Status:
    overrides = {"scale_rule": options.scale_rule} if options.scale_rule else {}
    design = Design(options.design, **overrides)
    ports = options.length, options.addend, options.batch
    products = tuple(product.with_ports(*ports) for product in dot_products().values())
    if options.inputs is None:
        return _generate(all_cases(design, products), design, options)
    with open_tensors(options.inputs) as tensors:
        cases, notes = own_cases(list(tensors.values()), design, options.select, products)
        for note in notes:
            say("note", note)
        if not cases:
            selection = (
                " that --select matches, such as 'f32-to-mxint8-inputs-*' or 'dot-*'"
                if options.select
                else ""
            )
            raise UsageError(f"{options.inputs} holds no tensor that makes a case{selection}")
        return _generate(cases, design, options)


def _generate(offered: Sequence[Case], design: Design, options: argparse.Namespace) -> Status:
    layout = LAYOUTS[options.layout]
    chosen = choose(offered, target_from(options), options.select, options.exclude)
    has_dot_products = any(isinstance(getattr(case, "conversion", None), DotProduct) for case in chosen)
    if (options.length or options.addend or options.batch) and not has_dot_products:
        raise UsageError(
            "--length, --addend and --batch are for dot products, and none is selected; "
            "add a glob such as --select 'dot-mxf4E2M1FN-mxf4E2M1FN-to-f32-*'"
        )
    held = [case for case in chosen if layout.holds(case)]
    if not held:
        raise UsageError(f"the {layout.name} layout can hold none of the cases selected; use --layout npz")
    cases = shard(held, *options.shard)
    if options.list:
        width = max(len(case.name) for case in cases)
        print("\n".join(f"{case.name:{width}}  {case.purpose}" for case in cases))
        return Status.OK
    track = partial(progress, label="generating")
    may_fork = options.inputs is None  # or the workers would share one position in that file
    write_suite(options.output, cases, layout, options.seed, design, track, may_fork)
    facts = [f"{len(cases)} {plural('case', len(cases))}", f"{layout.name} layout"]
    facts += [f"from {options.inputs}" if options.inputs else f"seed {options.seed}"]
    facts += [f"rows of {options.length}"] if options.length else []
    facts += ["with an addend"] if options.addend else []
    facts += ["with batches"] if options.batch else []
    facts += [f"design {options.design}"] if options.design != "tosa" else []
    facts += [f"scale rule {options.scale_rule}"] if options.scale_rule else []
    print(printable(f"{options.output}: {', '.join(facts)}"))
    for note in unused_choices(design, (getattr(case, "conversion", None) for case in cases)):
        say("note", note)
    if len(held) < len(chosen):
        say("note", f"the {layout.name} layout cannot hold {len(chosen) - len(held)} of the cases; npz can")
    return Status.OK


def _length(text: str) -> int:
    length = natural(text)
    if not 1 <= length <= MAX_DOT_LENGTH:
        raise argparse.ArgumentTypeError(f"a row has from 1 to {MAX_DOT_LENGTH} elements, not {quoted(text)}")
    return length


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (text.isascii() and number.isdigit() and count.isdigit() and 1 <= int(number) <= int(count)):
        raise argparse.ArgumentTypeError(f"{quoted(text)} is not K/N with K from 1 to N, such as 2/8")
    return int(number), int(count)
