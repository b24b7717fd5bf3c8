"""`Design`: what a converter is meant to do, in every conversion."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from tosa_mx.designs.accumulator import Accumulators
from tosa_mx.designs.conversions import CastKind, Conversion, conversions
from tosa_mx.designs.converter.casting import convert
from tosa_mx.designs.converter.choices import KEYS, TOSA, Choices
from tosa_mx.designs.document import (
    ACCUMULATOR,
    EVERYWHERE,
    Tables,
    covers,
    document_of,
    read_document,
    read_file,
    toml_lines,
)
from tosa_mx.designs.keys import Changes
from tosa_mx.designs.presets import PRESETS
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import (
    Array,
    BlockScaled,
    Tensor,
    as_array,
    block_format,
    block_tensor,
    float_tensor,
    format_of,
    output_format,
    require_whole_blocks,
    to_user,
)
from tosa_mx.support.diagnostics import clip, printable, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file


class Design:
    """What a converter is meant to do.

    Args:
        source: A preset such as "ocp", or a TOML file.
        choices: Each overrides a single choice in every conversion, or adds to a table.
    """

    def __init__(
        self, source: "str | os.PathLike[str] | Design | Mapping[str, Any]" = "tosa", /, **choices: Any
    ):
        tables = _overridden(_tables_of(source), choices) if choices else _tables_of(source)
        everywhere = {key: value for key, value in tables[EVERYWHERE].items() if value != getattr(TOSA, key)}
        narrower = {scope: table for scope, table in tables.items() if table and scope != EVERYWHERE}
        self._tables: Tables = {EVERYWHERE: everywhere} | narrower

    def to_block_scaled(self, x: ArrayLike, value_type: str | DTypeLike) -> BlockScaled:
        """As `tosa_mx.to_block_scaled`, by this design."""
        block, operand = block_format(value_type), float_tensor(x)
        require_whole_blocks(operand.shape, block)
        result = self._convert(Conversion(CastKind.ENCODE, operand.format, block.value), operand)
        assert isinstance(result, BlockScaled)
        return result

    def from_block_scaled(self, mx: BlockScaled, to: str | DTypeLike = "f32") -> Array:
        """As `tosa_mx.from_block_scaled`, by this design."""
        operand = block_tensor(mx)
        result = self._convert(Conversion(CastKind.DECODE, operand.format, output_format(to)), operand)
        assert not isinstance(result, BlockScaled)
        return result

    def cast(self, x: ArrayLike, to: str | DTypeLike) -> Array:
        """A plain CAST from the array's own type, by this design."""
        array = as_array(x, "the input")
        conversion = Conversion(CastKind.PLAIN, format_of(array.dtype), format_of(to))
        if conversion.name not in conversions():
            hint = "; convert the input to f32 first" if isinstance(conversion.source, FloatFormat) else ""
            raise UsageError(f"TOSA has no CAST from {conversion.source} to {conversion.result}{hint}")
        result = self._convert(conversion, Tensor(conversion.source, array.view(conversion.source.storage)))
        assert not isinstance(result, BlockScaled)
        return result

    def save(self, path: str | os.PathLike[str], remarks: Sequence[str] = ()) -> None:
        """Write a file that `Design` and `generate --design` take, with the remarks as comments on top."""
        lines = [*(f"# {printable(remark)}" for remark in remarks), str(self)]
        with atomic_file(Path(path)) as file:
            file.write("\n".join(lines).encode())

    def as_dict(self) -> dict[str, Any]:
        """What its file holds, less the choices that are TOSA's. `Design` takes this too."""
        return document_of(self._tables)

    @property
    def accumulator(self) -> dict[str, Any]:
        """How dot products are summed: the choices that depart from the exact sum."""
        return _accumulators(self._tables).table()

    def _convert(self, conversion: Conversion, operand: Tensor) -> Array | BlockScaled:
        return to_user(convert(choices_of(self, conversion), conversion, operand))

    def __getattr__(self, key: str) -> Any:
        """A choice, as it stands above the tables."""
        if key not in KEYS:
            raise AttributeError(f"a Design has no choice {key!r}")
        return self._tables[EVERYWHERE].get(key, getattr(TOSA, key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and list(self._tables.items()) == list(other._tables.items())

    def __hash__(self) -> int:
        return hash(str(self))

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in toml_lines(self._tables))

    def __repr__(self) -> str:
        return f"Design({self.as_dict()!r})"


def choices_of(design: Design, conversion: Conversion) -> Choices:
    """Those that bear on the conversion. The others are left as TOSA's."""
    tables = (table for scope, table in design._tables.items() if covers(scope, conversion))
    return Choices.of(
        {key: value for table in tables for key, value in table.items() if conversion.kind in KEYS[key].kinds}
    )


def with_table(design: Design, scope: str, changes: Changes) -> Design:
    """The changes override all others in that scope, or only the top of the design if the scope is ""."""
    if not changes:
        return design
    others = {name: table for name, table in design._tables.items() if name != scope}
    table = {scope: design._tables.get(scope, {}) | dict(changes)}
    return Design(document_of(table | others if scope == EVERYWHERE else others | table))


def accumulators_of(design: Design) -> Accumulators:
    return _accumulators(design._tables)


def _accumulators(tables: Tables) -> Accumulators:
    return Accumulators().changed(tables.get(ACCUMULATOR, {}))


def _overridden(tables: Tables, choices: Mapping[str, Any]) -> Tables:
    """A single choice wins over every table, and a table is merged with the one of its name."""
    kept = {
        scope: table if scope == ACCUMULATOR else {key: table[key] for key in table if key not in choices}
        for scope, table in tables.items()
    }
    document = document_of(kept)
    for key, value in choices.items():
        is_table = key in tables and key != EVERYWHERE and isinstance(value, Mapping)
        document[key] = document[key] | dict(value) if is_table else value
    document[ACCUMULATOR] = _accumulators(tables).changed(choices.get(ACCUMULATOR, {})).table()
    return read_document(document)


def _tables_of(source: object) -> Tables:
    if isinstance(source, Design):
        return source._tables
    if isinstance(source, Mapping):
        return read_document({str(key): value for key, value in source.items()})
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a design is the name of a preset or of a TOML file, not {clip(repr(source))}")
    if isinstance(source, str) and source in PRESETS:
        return read_document(PRESETS[source])
    if isinstance(source, str) and not os.path.lexists(source):
        raise UsageError(
            f"the design {quoted(source)} is no file and no preset; the presets are {', '.join(PRESETS)}"
        )
    return read_file(Path(source))
