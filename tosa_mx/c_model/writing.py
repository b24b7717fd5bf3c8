"""Copies the C model's sources, and adds the numbers that `numerics.kernel` would pass to the core."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

import numpy as np

from tosa_mx.c_model.design_tables import design_tables, scale_rule_of
from tosa_mx.c_model.initialisers import braced, header
from tosa_mx.designs import Design
from tosa_mx.formats import BF16, F8E4M3FN, F8E5M2, F16, F32, MX, BlockFormat, NumberFormat
from tosa_mx.numerics import SCALE_RULES, code_dtype, decode_f32, format_fields, product_table, rule_fields
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file, remove, together

_SOURCES = {
    "tosa_mx.h": "tosa_mx.c_model",
    "tosa_mx.c": "tosa_mx.c_model",
    "tosa_mx_pkg.sv": "tosa_mx.c_model",
    "block_casts.h": "tosa_mx.numerics",
}
_DESIGN_SOURCES = {
    "tosa_mx_dot.h": "tosa_mx.c_model",
    "tosa_mx_dot_pkg.sv": "tosa_mx.c_model",
    "tosa_mx_dot_calls.h": "tosa_mx.c_model",
    "dot_products.h": "tosa_mx.numerics",
}
_DESIGN_TABLES = "tosa_mx_design.h"

# The enums of tosa_mx.h and tosa_mx_pkg.sv follow the order of this tuple, `MX` and `SCALE_RULES`.
_PLAIN_TYPES = (F32, BF16, F16, F8E4M3FN, F8E5M2)


def write_c_model(folder: Path, design: Design | None = None) -> list[str]:
    """Write the C model into `folder`, and return the names of its files. A design adds its dot products."""
    if str(folder) == "-" or (folder.exists() and not folder.is_dir()):
        raise UsageError(f"{folder} is not a folder; the C model is several files")
    contents = _copies(_SOURCES) | {"tosa_mx_tables.h": _tables().encode()}
    if design is not None:
        rule = f"RULE_{scale_rule_of(design).upper().replace('-', '_')}"
        contents |= _copies(_DESIGN_SOURCES) | {_DESIGN_TABLES: design_tables(design).encode()}
        contents["tosa_mx_tables.h"] += b"\n#define TOSA_MX_HAS_DESIGN\n"
        for name, start in ("tosa_mx_pkg.sv", "rule = "), ("tosa_mx_dot.h", "DESIGN_RULE = TOSA_MX_"):
            contents[name] = contents[name].replace(f"{start}RULE_TOSA".encode(), f"{start}{rule}".encode())
    folder.mkdir(parents=True, exist_ok=True)
    with together():
        for name, content in contents.items():
            with atomic_file(folder / name) as file:
                file.write(content)
        for name in sorted({*_DESIGN_SOURCES, _DESIGN_TABLES} - contents.keys()):
            if (folder / name).exists():  # It is from an earlier design, and no longer fits the other files.
                remove(folder / name)
    return list(contents)


def _copies(sources: dict[str, str]) -> dict[str, bytes]:
    return {name: (files(package) / name).read_bytes() for name, package in sources.items()}


def _tables() -> str:
    formats = [braced([*fields[:-2], braced(fields[-2:])]) for fields in map(format_fields, MX)]
    rules = [braced(braced(rule_fields(value, rule)) for rule in SCALE_RULES) for value in MX]
    every_byte = np.arange(256, dtype=np.uint8)
    widened = [braced(map(hex, decode_f32(every_byte, fp8).view(np.uint32))) for fp8 in (F8E4M3FN, F8E5M2)]
    products = [braced(f"{value}_to_{to}" for to in _PLAIN_TYPES) for value in MX]
    definitions: dict[str, Iterable[object]] = {
        "int CODE_BITS[]": [value.bits for value in MX],
        "Format FORMATS[]": formats,
        f"Rule RULES[][{len(SCALE_RULES)}]": rules,
        "uint32_t FP8_AS_F32[][256]": widened,
        **{
            f"uint32_t {value}_to_{to}[]": _run_length_products(MX[value], to)
            for value in MX
            for to in _PLAIN_TYPES
        },
        f"uint32_t *const PRODUCTS[][{len(_PLAIN_TYPES)}]": products,
    }
    return header("from its definition of the casts. tosa_mx.c explains.", definitions)


def _run_length_products(block: BlockFormat, to: NumberFormat) -> list[str]:
    """Return the product table, code by code, as pairs of a count and the step between results."""
    results = product_table(block, to).view(code_dtype(to))[:, : 1 << block.value.bits].T.astype(np.uint32)
    steps = np.diff(results.reshape(-1), prepend=np.uint32(0))
    starts = np.flatnonzero(np.append(True, steps[1:] != steps[:-1]))
    counts = np.diff(starts, append=len(steps))
    return [f"{count},{step:#x}" for count, step in zip(counts, steps[starts], strict=True)]
