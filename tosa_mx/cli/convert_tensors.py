"""The part of `tosa-mx convert` that writes tensors to another kind of file, or in another type."""

import argparse
import re
from collections import defaultdict
from functools import partial

from tosa_mx.checkpoints import FilePlan, Request, ResultFormat, convert_tensors
from tosa_mx.cli.options import add_tensor_limit
from tosa_mx.cli.terminal import progress
from tosa_mx.formats import BF16, F16, F32, F64, MX, BlockFormat, NumberFormat, format_named
from tosa_mx.support.diagnostics import clip, counted, printable, quoted
from tosa_mx.support.errors import Status, UsageError
from tosa_mx.support.limits import MAX_TENSOR_BYTES
from tosa_mx.tensor_files import CODED_NAMES

RESULT_FORMATS: dict[str, ResultFormat] = {
    **{format.name: block for format, block in MX.items()},
    **{format.name: format for format in (F32, F16, BF16, F64)},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that apply only to files of tensors."""
    parser.add_argument(
        "--from",
        dest="bare_codes",
        metavar="TYPE",
        help="read untyped arrays, such as uint8, as the bit patterns of this type",
    )
    parser.add_argument(
        "--axis", type=int, metavar="N", help="the axis along which to cut tensors into blocks (default: -1)"
    )
    for flag, summary in (("--select", "write only"), ("--exclude", "leave out")):
        parser.add_argument(
            flag, action="append", metavar="GLOB", help=f"{summary} the tensors that match; may be repeated"
        )
    parser.add_argument(
        "--drop-scales",
        action="store_true",
        help="write quantised values even if arrays that may hold their scales are left out",
    )
    parser.add_argument(
        "--drop-config",
        action="store_true",
        help="write a checkpoint without its config.json, even if the weights need it to be decoded",
    )
    parser.add_argument(
        "--drop-axis",
        action="store_true",
        help="keep tensors in their stored order, and drop the record that --axis transposed them",
    )
    add_tensor_limit(parser)


def flags_given(options: argparse.Namespace) -> dict[str, bool]:
    """Return whether each flag that applies only to tensors was given."""
    return {
        "--from": options.bare_codes is not None,
        "--axis": options.axis is not None,
        "--select": options.select is not None,
        "--exclude": options.exclude is not None,
        "--drop-scales": options.drop_scales,
        "--drop-config": options.drop_config,
        "--drop-axis": options.drop_axis,
        "--max-tensor-bytes": options.max_tensor_bytes != MAX_TENSOR_BYTES,
    }


def main(options: argparse.Namespace) -> Status:
    asked = _request(options)
    done = convert_tensors(options.input, options.output, asked, partial(progress, label="converting"))
    lines = _left_alone(done.plan)
    lines += [f"did not copy {name}: {reason}" for name, reason in done.files_left_out.items()]
    lines += [done.note] if done.note else []
    for line in (*lines, f"{options.output}: {_summary(done.plan, asked.to)}"):
        print(printable(line))
    return Status.OK


def _left_alone(plan: FilePlan) -> list[str]:
    """Return a line for each tensor that could not be converted, with the reason.

    Tensors whose names differ only in a layer's number share one line.
    """
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in plan.tensors:
        if each.left_alone:
            pattern = re.sub(r"(?<=\.)[0-9]+(?=\.)", "*", each.entry.name)
            groups[pattern, each.left_alone].append(each.entry.name)
    return [
        f"left {clip(names[0], 200)} alone: {reason}"
        if len(names) == 1
        else f"left {clip(pattern, 200)} alone ({counted(len(names), 'tensor')}): {reason}"
        for (pattern, reason), names in groups.items()
    ]


def _request(options: argparse.Namespace) -> Request:
    to = None
    if options.to is not None:
        to = RESULT_FORMATS[_format("--to", options.to, list(RESULT_FORMATS)).name]
    for flag, value in {"--scale-rule": options.scale_rule, "--axis": options.axis}.items():
        if value is not None and not isinstance(to, BlockFormat):
            raise UsageError(f"{flag} applies only when quantising, with --to and an MX type")
    if options.keep and to is None:
        raise UsageError("--keep applies only with --to; without that, every tensor is copied")
    return Request(
        to=to,
        axis=options.axis,
        scale_rule=options.scale_rule or "tosa",
        bare_codes=None if options.bare_codes is None else _format("--from", options.bare_codes, CODED_NAMES),
        select=options.select or (),
        exclude=options.exclude or (),
        keep=options.keep or (),
        allow_overflow=options.allow_overflow,
        drop_scales=options.drop_scales,
        drop_config=options.drop_config,
        drop_axis=options.drop_axis,
        max_bytes=options.max_tensor_bytes,
    )


def _format(flag: str, name: str, allowed: list[str]) -> NumberFormat:
    try:
        if (format := format_named(name)).name in allowed:
            return format
    except UsageError:
        pass
    raise UsageError(f"{flag} takes one of {', '.join(allowed)}; not {quoted(name)}")


def _summary(plan: FilePlan, to: ResultFormat | None) -> str:
    total = counted(len(plan.tensors), "tensor")
    if to is None:
        clauses = [f"copied {total}"]
    else:
        type_ = f"block-scaled {to.value}" if isinstance(to, BlockFormat) else to
        clauses = [f"converted {sum(each.is_converted for each in plan.tensors):,} of {total} to {type_}"]
    others = {"kept": plan.kept, "excluded": plan.excluded}
    return "; ".join(clauses + [f"{fate} {count:,}" for fate, count in others.items() if count])
