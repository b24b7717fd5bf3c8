"""`manifest.json`: what a suite holds."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Design, Shape, choices_of, codes_of, conversions
from tosa_mx.designs.accumulator import DotOperands, dot_products
from tosa_mx.designs.converter import TOSA
from tosa_mx.numerics import Tensor
from tosa_mx.spec import specification_commit
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_CASE_ELEMENTS, MAX_FILE_RANK, MAX_MANIFEST_BYTES
from tosa_mx.support.output import note_input
from tosa_mx.vectors.dot_stimulus import TEST_SETS
from tosa_mx.vectors.suite.cases import Vectors
from tosa_mx.vectors.suite.dot_cases import DotForm, DotVectors
from tosa_mx.vectors.suite.layout import Layout
from tosa_mx.vectors.suite.layouts import LAYOUTS

MANIFEST = "manifest.json"
FORMAT_VERSION = 2  # adds dot products, and expected values that are not TOSA's

# A name becomes a path, and is printed.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")

Field = TypeVar("Field")


@dataclass(frozen=True)
class ManifestEntry:
    name: str
    purpose: str
    conversion: Conversion | None = None  # None for a dot product, or if the model must be refused
    shape: Shape = ()
    constant: bool = False
    digest: str = ""
    dot: DotForm | None = None

    @property
    def is_refusal(self) -> bool:
        return self.conversion is None and self.dot is None

    @property
    def group(self) -> str:
        """The name of its conversion or dot product, or `refuse`."""
        subject = self.dot.product if self.dot else self.conversion
        return subject.name if subject else "refuse"


@dataclass(frozen=True)
class Manifest:
    layout: Layout
    seed: int
    design: Design
    entries: Sequence[ManifestEntry]


def entry_of(case: Vectors, operand: Tensor, expected: Tensor) -> ManifestEntry:
    data = operand.shape, case.stimulus.constant, digest(operand, expected)
    return ManifestEntry(case.name, case.purpose, case.conversion, *data)


def dot_entry_of(case: DotVectors, operands: DotOperands, expected: Tensor) -> ManifestEntry:
    data = expected.shape, False, digest(*operands, expected), case.form(operands)
    return ManifestEntry(case.name, case.purpose, None, *data)


def digest(*tensors: Tensor) -> str:
    """Of the codes, so it is the same in every layout."""
    hasher = hashlib.sha256()
    for tensor in tensors:
        codes = codes_of(tensor)
        hasher.update(codes.astype(codes.dtype.newbyteorder("<"), copy=False).tobytes())
        hasher.update(b"" if tensor.scales is None else tensor.scales.tobytes())
    return hasher.hexdigest()[:32]


def write_manifest(folder: Path, manifest: Manifest) -> None:
    head: dict[str, object] = {
        "format_version": _lowest_version(manifest),
        "specification_commit": specification_commit(),
        "seed": manifest.seed,
        "layout": manifest.layout.name,
    }
    if departures := manifest.design.as_dict():
        head["design"] = departures
    cases = ",\n".join(json.dumps(_record(entry)) for entry in manifest.entries)  # a line each, for grep
    (folder / MANIFEST).write_bytes(f'{json.dumps(head)[:-1]}, "cases": [\n{cases}\n]}}\n'.encode())


def _lowest_version(manifest: Manifest) -> int:
    """So that older releases go on reading every suite that they can judge rightly."""
    if any(entry.dot for entry in manifest.entries):
        return 2
    used = {entry.conversion for entry in manifest.entries if entry.conversion is not None}
    return 1 if all(choices_of(manifest.design, conversion) == TOSA for conversion in used) else 2


def _record(entry: ManifestEntry) -> dict[str, object]:
    record: dict[str, object] = {
        "name": entry.name,
        "purpose": entry.purpose,
        "refuse": entry.is_refusal,
    }
    if entry.dot is not None:
        record |= {"dot_product": entry.group, "shape": entry.shape, "length": entry.dot.length}
        record |= {"test_set": entry.dot.test_set, "digest": entry.digest}
    if entry.conversion is not None:
        record |= {"conversion": entry.conversion.name, "shape": entry.shape}
        record |= {"constant": entry.constant, "digest": entry.digest}
    return record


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
    if "dot_product" in record:
        form = _dot_form(name, record)
        return ManifestEntry(
            name, purpose, None, form.result_shape, False, _field(record, "digest", str), form
        )
    conversion = conversions().get(_field(record, "conversion", str))
    shape = tuple(_field(record, "shape", list))
    if conversion is None:
        raise ValueError(f"{name} has an unknown conversion")
    _require(_fits(shape, conversion), f"{name} has an impossible shape")
    return ManifestEntry(
        name, purpose, conversion, shape, _field(record, "constant", bool), _field(record, "digest", str)
    )


def _dot_form(name: str, record: Any) -> DotForm:
    product = dot_products().get(_field(record, "dot_product", str))
    if product is None:
        raise ValueError(f"{name} has an unknown dot product")
    shape, length, test_set = (
        _field(record, "shape", list),
        _field(record, "length", int),
        record.get("test_set"),
    )
    sizes = [*shape, length]
    is_possible = len(shape) == 3 and all(type(size) is int and size > 0 for size in sizes)
    is_possible = is_possible and shape[0] == 1 and not length % LANE_COUNT
    _require(is_possible and math.prod(sizes) <= MAX_CASE_ELEMENTS, f"{name} has an impossible shape")
    _require(test_set in (None, *range(len(TEST_SETS))), f"{name} has an unknown test set")
    return DotForm(product, shape[1], shape[2], length, test_set)


def _fits(shape: tuple[Any, ...], conversion: Conversion) -> bool:
    if len(shape) > MAX_FILE_RANK or not all(type(size) is int and size > 0 for size in shape):
        return False
    if conversion.kind is CastKind.NVVM and shape[1:] != (conversion.lanes,):
        return False
    return math.prod(shape) <= MAX_CASE_ELEMENTS and not (shape or (1,))[-1] % conversion.lanes


def _field(record: Any, key: str, kind: type[Field]) -> Field:
    value = record.get(key) if isinstance(record, dict) else None
    if not isinstance(value, kind):
        raise ValueError(f"{quoted(key)} is missing, or is not of type {kind.__name__}")
    return value


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
