"""Reads and writes `manifest.json`, which lists a suite's cases."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tosa_mx.designs import LANE_COUNT, CastKind, Design, Shape, codes_of, conversions
from tosa_mx.designs.accumulator import dot_products
from tosa_mx.numerics import Tensor
from tosa_mx.spec import specification_commit
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import (
    MAX_CASE_ELEMENTS,
    MAX_CASE_PRODUCTS,
    MAX_FACTOR_ELEMENTS,
    MAX_FILE_RANK,
    MAX_MANIFEST_BYTES,
)
from tosa_mx.support.output import note_input
from tosa_mx.vectors.dot_stimulus import TEST_SETS
from tosa_mx.vectors.suite.arm_layout import ArmLayout
from tosa_mx.vectors.suite.cases import ValidCase
from tosa_mx.vectors.suite.forms import CastForm, DotForm, ValidForm
from tosa_mx.vectors.suite.hex_layout import HexLayout
from tosa_mx.vectors.suite.layout import Layout
from tosa_mx.vectors.suite.npz_layout import NpzLayout

MANIFEST = "manifest.json"
# Version 1 has no dot products, and only TOSA's expected values. Version 2 has only the basic dot products.
FORMAT_VERSION = 3
LAYOUTS: dict[str, Layout] = {layout.name: layout for layout in (NpzLayout(), ArmLayout(), HexLayout())}

# A case's name is used as a path and is printed, so its characters are restricted.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")

Field = TypeVar("Field")


@dataclass(frozen=True)
class ManifestEntry:
    name: str
    purpose: str
    form: ValidForm | None = None  # None if the model must be refused
    digest: str = ""

    @property
    def group(self) -> str:
        """The name of the case's conversion, or `refuse`."""
        return self.form.conversion.name if self.form else "refuse"

    @property
    def stimulus(self) -> str:
        """The part of the case's name that follows its group."""
        return self.name.removeprefix(f"{self.group}-")


@dataclass(frozen=True)
class Manifest:
    layout: Layout
    seed: int
    design: Design
    entries: Sequence[ManifestEntry]


def entry_of(case: ValidCase, operands: Sequence[Tensor], expected: Tensor) -> ManifestEntry:
    return ManifestEntry(case.name, case.purpose, case.form(operands, expected), digest(*operands, expected))


def digest(*tensors: Tensor) -> str:
    """Return a hash of the tensors' codes, which is the same in every layout."""
    hasher = hashlib.sha256()
    for tensor in tensors:
        codes = codes_of(tensor)
        hasher.update(codes.astype(codes.dtype.newbyteorder("<"), copy=False).tobytes())
        hasher.update(b"" if tensor.scales is None else tensor.scales.tobytes())
    return hasher.hexdigest()[:32]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    document: dict[str, object] = {
        "format_version": FORMAT_VERSION,
        "specification_commit": specification_commit(),
        "seed": manifest.seed,
        "layout": manifest.layout.name,
    }
    if design := manifest.design.as_dict():
        document["design"] = design
    document["cases"] = [_record(entry) for entry in manifest.entries]
    (folder / MANIFEST).write_bytes(json.dumps(document, indent=1).encode() + b"\n")


def _record(entry: ManifestEntry) -> dict[str, object]:
    record: dict[str, object] = {"name": entry.name, "purpose": entry.purpose, "refuse": entry.form is None}
    return record | entry.form.manifest_fields() | {"digest": entry.digest} if entry.form else record


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise UsageError(f"{folder} is not a suite: it has no {MANIFEST}. `tosa-mx generate -o` makes one")
    note_input(path, path.stat())
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_MANIFEST_BYTES} bytes")
    try:
        document = json.loads(path.read_bytes())
        version = _field(document, "format_version", int)
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {clip(str(version))}, and this release reads "
                f"{FORMAT_VERSION}; upgrade tosa-mx"
            )
        _require(version > 0, "its format version is not positive")
        layout = _field(document, "layout", str)
        _require(layout in LAYOUTS, f"the layout {quoted(layout)} is unknown")
        entries = [_entry(record) for record in _field(document, "cases", list)]
        _require(bool(entries), "it lists no case")
        _require(len({entry.name for entry in entries}) == len(entries), "two cases have the same name")
        tested = {entry.form.conversion for entry in entries if entry.form}
        _require(len({each.name for each in tested}) == len(tested), "a dot product's cases differ in ports")
        return Manifest(LAYOUTS[layout], _field(document, "seed", int), _design(document), entries)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {clip(str(error), 200)}; generate the suite again") from None


def _design(document: Any) -> Design:
    try:
        return Design(_field(document, "design", dict) if "design" in document else {})
    except UsageError as error:
        raise ValueError(f"in its design, {error}") from None


def _entry(record: Any) -> ManifestEntry:
    name = _field(record, "name", str)
    _require(bool(_NAME.fullmatch(name)), f"{quoted(name)} is not the name of a case")
    purpose = clip(_field(record, "purpose", str), 200)
    if _field(record, "refuse", bool):
        return ManifestEntry(name, purpose)
    shape = tuple(_field(record, "shape", list))
    is_shape = len(shape) <= MAX_FILE_RANK and all(type(size) is int and size > 0 for size in shape)
    _require(is_shape and math.prod(shape) <= MAX_CASE_ELEMENTS, f"{name} has an impossible shape")
    form = _dot_form(name, shape, record) if "dot_product" in record else _cast_form(name, shape, record)
    return ManifestEntry(name, purpose, form, _field(record, "digest", str))


def _cast_form(name: str, shape: Shape, record: Any) -> CastForm:
    conversion = conversions().get(_field(record, "conversion", str))
    if conversion is None:
        raise ValueError(f"{name} has an unknown conversion")
    has_whole_rows = (shape or (1,))[-1] % conversion.lanes == 0
    has_right_rank = conversion.kind is not CastKind.NVVM or shape[1:] == (conversion.lanes,)
    _require(has_whole_rows and has_right_rank, f"{name} has an impossible shape")
    return CastForm(conversion, shape, _field(record, "constant", bool))


def _dot_form(name: str, shape: Shape, record: Any) -> DotForm:
    product = dot_products().get(_field(record, "dot_product", str))
    if product is None:
        raise ValueError(f"{name} has an unknown dot product")
    length, test_set = _field(record, "length", int), record.get("test_set")
    is_fixed, addend, batch, broadcasts = (
        key in record and _field(record, key, bool)
        for key in ("fixed_length", "addend", "batch", "broadcast")
    )
    is_possible = len(shape) == 3 and (batch or shape[0] == 1)
    is_possible = is_possible and shape[0] * max(shape[1:]) * length <= MAX_FACTOR_ELEMENTS
    is_possible &= is_fixed or not product.has_scales or length % LANE_COUNT == 0
    _require(
        is_possible and 0 < math.prod(shape) * length <= MAX_CASE_PRODUCTS, f"{name} has an impossible shape"
    )
    _require(test_set in (None, *range(len(TEST_SETS))), f"{name} has an unknown test set")
    product = product.with_ports(length if is_fixed else None, addend, batch)
    return DotForm(product, shape, length, test_set, broadcasts)


def _field(record: Any, key: str, kind: type[Field]) -> Field:
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"{quoted(key)} is missing, or is not of type {kind.__name__}")
    return value


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
