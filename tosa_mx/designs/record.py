"""`Design`: what a unit is meant to do, in every conversion."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from tosa_mx.designs import accumulator
from tosa_mx.designs.accumulator import ANY_SUM, Accumulator, Accumulators, DotProduct
from tosa_mx.designs.conversions import CastKind, Conversion, conversions
from tosa_mx.designs.converter.casting import convert
from tosa_mx.designs.converter.choices import KEYS, Choices
from tosa_mx.designs.document import (
    ACCUMULATOR,
    TOP,
    Tables,
    Title,
    assignment,
    covers,
    document_of,
    is_of_dot_products,
    read_document,
    read_file,
    toml_lines,
)
from tosa_mx.designs.keys import ANY, Changes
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
from tosa_mx.support.errors import UnsupportedError, UsageError
from tosa_mx.support.output import atomic_file


class Design:
    """What a converter or a dot-product unit is meant to do.

    Args:
        source: A preset such as "ocp", or a TOML file.
        choices: Each overrides a single choice in every conversion, or adds to a table.
    """

    def __init__(
        self, source: "str | os.PathLike[str] | Design | Mapping[str, Any]" = "tosa", /, **choices: Any
    ):
        self._tables: Tables = _overridden(_tables_of(source), choices) if choices else _tables_of(source)
        # A design that was fitted to results also knows what it leaves unexplained, and what it guesses.
        self._remarks: tuple[str, ...] = ()
        self._guesses: Collection[str] = ()

    def to_block_scaled(self, x: ArrayLike, value_type: str | DTypeLike) -> BlockScaled:
        """Encode as `tosa_mx.to_block_scaled` does, but by this design."""
        block, operand = block_format(value_type), float_tensor(x)
        require_whole_blocks(operand.shape, block)
        result = self._convert(Conversion(CastKind.ENCODE, operand.format, block.value), operand)
        assert isinstance(result, BlockScaled)
        return result

    def from_block_scaled(self, mx: BlockScaled, to: str | DTypeLike = "f32") -> Array:
        """Decode as `tosa_mx.from_block_scaled` does, but by this design."""
        operand = block_tensor(mx)
        result = self._convert(Conversion(CastKind.DECODE, operand.format, output_format(to)), operand)
        assert not isinstance(result, BlockScaled)
        return result

    def cast(self, x: ArrayLike, to: str | DTypeLike) -> Array:
        """Apply a plain CAST from the array's own type, by this design."""
        array = as_array(x, "the input")
        conversion = Conversion(CastKind.PLAIN, format_of(array.dtype), format_of(to))
        if conversion.name not in conversions():
            hint = "; convert the input to f32 first" if isinstance(conversion.source, FloatFormat) else ""
            raise UsageError(f"TOSA has no CAST from {conversion.source} to {conversion.result}{hint}")
        result = self._convert(conversion, Tensor(conversion.source, array.view(conversion.source.storage)))
        assert not isinstance(result, BlockScaled)
        return result

    def matmul_t(
        self,
        a: BlockScaled | ArrayLike,
        b: BlockScaled | ArrayLike,
        c: ArrayLike | None = None,
        to: str | DTypeLike = "f32",
    ) -> Array:
        """Multiply each row of `a` by each row of `b`, and sum as this design's accumulator does.

        Args:
            a: A `BlockScaled` of shape [N, H, C], or an ml_dtypes array for a unit that takes no scales.
            b: Likewise, of shape [N, W, C] or [1, W, C].
            c: An addend of shape [N, H, W], from which each total starts.
            to: The type of the addend and of the result: "f32", "bf16" or "f16".

        Raises:
            Error: If the shapes do not fit, or the design leaves the sum of these types open.
        """
        product, operands = accumulator.operands_from(a, b, c, to)
        accumulators = accumulators_of(self)
        if accumulators.is_open(product):
            raise UnsupportedError(
                f'this design does not say how {product.name} is summed, since its sum is "any"; '
                "state that in its [accumulator] table"
            )
        result = to_user(accumulator.expected(accumulators.of(product), product, operands))
        assert not isinstance(result, BlockScaled)
        return result

    def save(self, path: str | os.PathLike[str], remarks: Sequence[str] = ()) -> None:
        """Write a file that `Design` and `generate --design` take, with the remarks as comments on top."""
        lines = [*(f"# {printable(remark)}" for remark in (*remarks, *self._remarks)), str(self)]
        with atomic_file(Path(path)) as file:
            file.write("\n".join(lines).encode())

    def as_dict(self) -> dict[str, Any]:
        """Return what the design's file holds, as nested dictionaries. `Design` accepts these too."""
        return document_of(self._tables)

    @property
    def accumulator(self) -> dict[str, Any]:
        """How dot products are summed: the choices that depart from the exact sum."""
        return dict(self.as_dict().get("accumulator", {}))

    def _convert(self, conversion: Conversion, operand: Tensor) -> Array | BlockScaled:
        return to_user(convert(choices_of(self, conversion), conversion, operand))

    def __getattr__(self, key: str) -> Any:
        """Return a converter key's value at the top of the design."""
        if key not in KEYS:
            raise AttributeError(f"a Design has no choice {key!r}")
        return self._tables[TOP].get(key, KEYS[key].default)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and list(self._tables.items()) == list(other._tables.items())

    def __hash__(self) -> int:
        return hash(tuple((title, frozenset(table)) for title, table in self._tables.items()))

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line in toml_lines(self._tables, self._guesses))

    def __repr__(self) -> str:
        return f"Design({self.as_dict()!r})"


def choices_of(design: Design, conversion: Conversion) -> Choices:
    """Return the design's choices for a cast. The keys of other kinds of cast keep their defaults."""
    stated = {key: design._tables[title][key] for key, title in _deciding_tables(design, conversion).items()}
    return Choices.of(stated)


def _deciding_tables(design: Design, conversion: Conversion) -> dict[str, Title]:
    """Return, for each key that the design states for a cast, the title of the last table that states it."""
    return {
        key: title
        for title, table in design._tables.items()
        if title == TOP or (not is_of_dot_products(title) and covers(title[0], conversion))
        for key in table
        if conversion.kind in KEYS[key].kinds
    }


def accumulators_of(design: Design) -> Accumulators:
    """Return the design's accumulators, which give the choices for each dot product."""
    exceptions = {title[1]: table for title, table in design._tables.items() if title[:-1] == ACCUMULATOR}
    return Accumulators(design._tables.get(ACCUMULATOR, {}), dict(exceptions))


def with_table(design: Design, title: Title, changes: Changes) -> Design:
    """Return the design with changes to one table of casts, which then comes last unless it is the top."""
    if not changes:
        return design
    others = {name: table for name, table in design._tables.items() if name != title}
    table = {title: design._tables.get(title, {}) | dict(changes)}
    return Design(document_of(table | others if title == TOP else others | table))


def annotated(design: Design, remarks: Sequence[str], guesses: Collection[str]) -> Design:
    """Return an equal design that saves these remarks as comments, and marks these keys as guesses."""
    result = copy(design)
    result._remarks, result._guesses = tuple(remarks), guesses
    return result


def relevant_part(design: Design, tested: Iterable[object]) -> dict[str, Any]:
    """Return the design as `as_dict` does, without the tables for a kind of conversion that is not tested."""
    types = set(map(type, tested))
    return document_of(
        {
            title: table
            for title, table in design._tables.items()
            if (DotProduct if is_of_dot_products(title) else Conversion) in types
        }
    )


def unused_choices(design: Design, tested: Iterable[object]) -> Iterator[str]:
    """Yield a sentence for each choice that does not have the effect that its author may expect.

    `tested` has a suite's conversions. They decide only whether casts and dot products are considered.
    """
    types = set(map(type, tested))
    if DotProduct in types:
        common = design._tables.get(ACCUMULATOR, {})
        for key, value in design._tables[TOP].items():
            if key in accumulator.KEYS and key not in common and value != ANY and common != ANY_SUM:
                yield f"{key} applies only to casts; for dot products, state it in the [accumulator] table"
    stated = [
        (title, key)
        for title, table in design._tables.items()
        if not is_of_dot_products(title)
        for key in table
    ]
    if not (Conversion in types and stated):
        return
    used = set()
    reasons: dict[tuple[Title, str], str] = {}
    for conversion in conversions().values():
        choices = choices_of(design, conversion)
        for key, title in _deciding_tables(design, conversion).items():
            other = KEYS[key].idled_by(choices)
            if not KEYS[key].applies_to(conversion):
                reasons.setdefault((title, key), "on the types that its table covers")
            elif other and other not in choices.open:
                reasons[title, key] = f"while {assignment(other, getattr(choices, other))}"
            else:
                used.add((title, key))
    for title, key in stated:
        if (title, key) not in used:
            place = f" in [{title[0]}]" if title else ""
            reason = reasons.get((title, key), "because a later table overrides it")
            yield f"{key}{place} has no effect {reason}"


def _overridden(tables: Tables, choices: Mapping[str, Any]) -> Tables:
    """Apply `Design`'s keywords. A key overrides every table of casts, and a table adds to its namesake."""
    kept = {
        title: {key: value for key, value in table.items() if is_of_dot_products(title) or key not in choices}
        for title, table in tables.items()
    }
    if isinstance(given := choices.get("accumulator"), Mapping) and ACCUMULATOR in tables:
        kept[ACCUMULATOR] = _still_in_effect(tables[ACCUMULATOR], given)
    document = document_of(kept)
    for key, value in choices.items():
        is_table = (key,) in tables and isinstance(value, Mapping)
        document[key] = document[key] | dict(value) if is_table else value
    return read_document(document)


def _still_in_effect(table: dict[str, Any], given: Changes) -> dict[str, Any]:
    """Return those of an accumulator's choices that keep an effect once the given ones are added."""
    changes = {key: accumulator.KEYS[key].read(given[key]) for key in given if key in accumulator.KEYS}
    if changes and (table == ANY_SUM or changes.get("sum") == ANY_SUM["sum"]):
        return {}
    unit = Accumulator(**table | changes)
    return {key: value for key, value in table.items() if not unit.idled_by(key)}


def _tables_of(source: object) -> Tables:
    """Return the tables of another design, a document, a preset or a file."""
    if isinstance(source, Design):
        return source._tables
    if isinstance(source, Mapping):
        return read_document(source)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"a design is the name of a preset or of a TOML file, not {clip(repr(source))}")
    if isinstance(source, str) and source in PRESETS:
        return read_document(PRESETS[source])
    if isinstance(source, str) and not os.path.lexists(source):
        raise UsageError(
            f"the design {quoted(source)} is no file and no preset; the presets are {', '.join(PRESETS)}"
        )
    return read_file(Path(source))
