"""`tosa-mx c-model`."""

import argparse
from pathlib import Path

from tosa_mx.c_model import write_c_model
from tosa_mx.designs import Design
from tosa_mx.support.diagnostics import printable
from tosa_mx.support.errors import Status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder to write to; other files in it are kept",
    )
    parser.add_argument(
        "--design",
        metavar="NAME|FILE.toml",
        help="a preset or a design file: also write C for its dot products, and make its scale rule "
        "the default for casts",
    )


def main(options: argparse.Namespace) -> Status:
    names = write_c_model(options.output, None if options.design is None else Design(options.design))
    print(printable(f"{options.output}: {', '.join(names)}"))
    return Status.OK
