"""`tosa-mx inspect`: list tensors, explain a block, or compare formats and scale rules."""

import argparse
from functools import partial
from pathlib import Path

from tosa_mx import inspection
from tosa_mx.cli.options import add_scale_rule, add_tensor_limit, natural, output_file
from tosa_mx.cli.terminal import progress, say
from tosa_mx.formats import MX, format_named
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.tensor_files import CODED_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a model, a file of tensors, or a folder of shards"
    )
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="the name of a tensor, or a glob that selects several (default: all)",
    )
    parser.add_argument(
        "--block", type=natural, metavar="N", help="show each step of the cast of block N, counting from 0"
    )
    parser.add_argument(
        "--compare", action="store_true", help="measure the error of each format under each scale rule"
    )
    parser.add_argument(
        "--plot", type=output_file, metavar="OUT.png", help="plot the comparison to a .png, .svg or .pdf file"
    )
    parser.add_argument(
        "--to",
        choices=[format.name for format in MX],
        metavar="TYPE",
        help=f"the format to explain (default: {inspection.DEFAULT_BLOCK.value}) "
        "or to compare (default: all): %(choices)s",
    )
    add_scale_rule(parser, "tosa for --block, every rule for --compare")
    parser.add_argument(
        "--from",
        dest="bare_codes",
        choices=CODED_NAMES,
        metavar="TYPE",
        help="read untyped arrays, such as uint8, as the bit patterns of this type",
    )
    add_tensor_limit(parser)


def main(options: argparse.Namespace) -> Status:
    comparing = options.compare or options.plot is not None
    if comparing and options.block is not None:
        raise UsageError("--block explains one block and --compare measures whole tensors; choose one")
    if (options.to or options.scale_rule) and not comparing and options.block is None:
        raise UsageError("--to and --scale-rule go with --block, --compare or --plot")
    if options.plot is not None:
        inspection.require_plottable(options.plot)
    format = format_named(options.to) if options.to else None
    bare_codes = format_named(options.bare_codes) if options.bare_codes else None

    with inspection.open_items(options.file, options.max_tensor_bytes, bare_codes) as found:
        items = found if options.name is None else inspection.select(found, options.name)
        if options.block is not None:
            print(inspection.explain_block(items, options.block, format, options.scale_rule))
        elif comparing:
            track = partial(progress, label="comparing")
            comparison, notes = inspection.compare_items(items, format, options.scale_rule, track)
            for note in notes:
                say("note", note)
            print(comparison)
            if options.plot is not None:
                title = " ".join(filter(None, [options.file.name, options.name]))
                inspection.write_plot(options.plot, inspection.draw(comparison, title))
        else:
            print(inspection.render_items(items), flush=True)
            for note in inspection.remarks(items):
                say("note", note)
            inspection.require_intact(items)
    return Status.OK
