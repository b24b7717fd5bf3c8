"""`Key`: one row of the table of design keys, which serves converters and accumulators alike."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from typing import Any

from tosa_mx.designs.conversions import CastKind, Conversion
from tosa_mx.designs.values import Reader
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError

ANY = "any"  # the value that leaves a key open
CASTS = ~CastKind(0)

Changes = Mapping[str, Any]  # some choices, as a value for each key's name


class Stage(Enum):
    """A step of a unit's work. The value is the step's heading in the manual."""

    SCALE_RULE = "The scale rule"
    SCALE_ARITHMETIC = "The arithmetic of the scale rule"
    CLAMPS = "The clamps of the scale"
    SPECIAL_SCALES = "The scale of a block of zeros, or with NaN or Inf"
    MAXIMUM = "Finding a block's maximum"
    SCALE_SOURCE = "Pairing scales with blocks"
    STORING = "Storing the scale"
    APPLYING = "Applying the scale"
    READING = "Reading the inputs"
    SPECIAL_ELEMENTS = "The elements of a block with NaN or Inf"
    ROUNDING = "Rounding"
    PRECISION = "Precision that is lost before rounding"
    WRITING = "Writing the results"
    LANES = "The order of the results"
    STIMULUS = "Hints for the stimulus"
    # The remaining stages are an accumulator's.
    SUMMING = "The structure of the sum"
    SUM_DETAILS = "Details of the sum"
    SUM_EDGES = "Overflow, zeros and subnormal sums"
    LEVELS = "Sums of sums"
    INNER = "The keys of an inner level alone"
    TERMS = "Reading the elements and scales"
    OPERANDS = "Feeding the multipliers"
    RESULT = "Making the result"


class Name:
    """How a report states a converter's choice: the fault's identifier, and a phrase to follow "matches".

    Both are templates, which `diagnosis.casts.names` fills in. Each of the `details` has further choices
    that the name covers as well. The name is used only in the conversions that `when` accepts.
    """

    def __init__(
        self, identifier: str, phrase: str, *details: Changes, when: Callable[[Conversion], bool] = bool
    ) -> None:
        self.identifier, self.phrase, self.details, self.when = identifier, phrase, details, when


@dataclass(frozen=True, eq=False)
class Key:
    """Everything about one key except its arithmetic, which is in the model."""

    name: str
    stage: Stage
    meaning: str  # whole sentences, for the manual and for comments in a saved design
    default: Any
    words: tuple[Any, ...] = ()  # the values that can be listed, which are strings or booleans
    reader: Reader | None = None  # reads the other values, such as numbers and lists
    may_be_any: bool = False
    # Under "any", each element may follow any of these values. If the tuple is empty, the results that the
    # key affects are not judged. With None, each block must follow one of the key's words.
    any_of: tuple[str | bool, ...] | None = None
    kinds: CastKind = CASTS  # the kinds of cast that have this key
    when: Callable[[Conversion], bool] = bool  # whether a conversion of such a kind has it
    # The key has an effect only while each of these other keys has a value that passes its test.
    needs: Mapping[str, Callable[[Any], bool]] = field(default_factory=dict)
    # The keys that can hide this one, so that the search tries their values in every combination with its
    # own. A companion that matters for a single value belongs in the details of that value's `Name`.
    moves_with: tuple[str, ...] = ()
    # A `Name` (for an accumulator, a phrase) by value, by tuple of values, or under `...` for all others.
    wording: Mapping[Any, Any] = field(default_factory=dict)
    is_main: bool = False  # most designs need it, so it comes first in the manual and in a saved design
    is_about_specials: bool = False  # it affects only blocks that hold a NaN or Inf

    @property
    def numbers(self) -> range:
        """The whole numbers that the key accepts."""
        return self.reader.numbers if self.reader else range(0)

    def applies_to(self, conversion: Conversion) -> bool:
        """Return whether the conversion has this key at all."""
        return conversion.kind in self.kinds and self.when(conversion)

    def idled_by(self, choices: object) -> str | None:
        """Return the name of another key whose value leaves this one without effect, if there is one."""
        return next((key for key, test in self.needs.items() if not test(getattr(choices, key))), None)

    def read(self, given: Any) -> Any:
        """Return the value that a user gave, as the model holds it. Raise `UsageError` if it is invalid."""
        if isinstance(given, str | bool) and (given in self.words or (given == ANY and self.may_be_any)):
            return given
        if self.reader is None or (value := self.reader.read(given)) is None:
            raise UsageError(f"{self.name} cannot be {clip(repr(given))}; it is {self.allowed_values()}")
        return value

    def plain(self, value: Any) -> Any:
        """Return a value in the types that TOML and JSON share."""
        return value if self.reader is None or isinstance(value, str) else self.reader.write(value)

    def allowed_values(self) -> str:
        """Return the values that the key accepts, as a phrase."""
        options = [json.dumps(word) for word in (*self.words, *[ANY] * self.may_be_any)]
        *others, last = [*options, self.reader.wanted] if self.reader else options
        return f"{', '.join(others)} or {last}" if others else last


def row(stage: Stage, meaning: str, *values: Any, **columns: Any) -> Any:
    """Declare a dataclass's field as a key. `values` has the default, other words, and perhaps a `Reader`."""
    words = tuple(dict.fromkeys(value for value in values if isinstance(value, str | bool)))
    reader = values[-1] if isinstance(values[-1], Reader) else None
    key = Key("", stage, meaning, values[0], words, reader, **columns)
    return field(default=key.default, metadata={"key": key})


def table_of(record: type) -> dict[str, Key]:
    """Return the keys that a dataclass declares with `row`, by name."""
    return {
        each.name: replace(each.metadata["key"], name=each.name) for each in fields(record) if each.metadata
    }


def keys_in(table: Mapping[str, Key], *stages: Stage) -> tuple[str, ...]:
    """Return the names of the table's keys that belong to any of the stages, in the table's order."""
    return tuple(name for name, key in table.items() if key.stage in stages)


def among(*values: object) -> Callable[[Any], bool]:
    """Return a test, for `Key.needs`, that only these values pass."""
    return lambda value: value in values


def other_than(*values: object) -> Callable[[Any], bool]:
    """Return a test, for `Key.needs`, that only these values fail."""
    return lambda value: value not in values
