"""States an accumulator in words: one choice at a time, or the whole unit as a pipeline."""

from collections.abc import Iterable, Iterator

from tosa_mx.designs import Stage, keys_in
from tosa_mx.designs.accumulator import (
    EXACT,
    KEYS,
    ROUNDING_WORDS,
    WHOLE_ROW,
    Accumulator,
    DotProduct,
    choice_words,
    type_words,
)
from tosa_mx.diagnosis.dot_products.edits import levels_of

_LARGEST = {
    "exponents": "the largest exponent (for a product, the sum of its factors')",
    "normalised-exponents": "the largest exponent (for a product, the sum of its normalised factors')",
    "exponents-of-zeros-too": "the largest exponent (for a product, the sum of its factors', even of a zero)",
    "leading-bit": "the highest leading bit",
    "scales": "the largest exponent of the scales",
}
_IN_SEQUENCE = {"fused": "each in one fused step", "rounded": "each rounded first"}
_IN_BLOCKS = {
    "fused": "exactly",
    "rounded": "exactly, and rounds that sum before it joins the total",
    "stepwise": "in a chain that rounds at each step",
    "pairwise": "in a tree of neighbouring pairs that rounds at each step",
    "halves": "in a tree that adds the second half to the first, and rounds at each step",
}
_OF_SCALES = "scale_sum", "lowest_scale_sum", "highest_scale_sum", "scale_offset"
_OF_READING = [key for key in keys_in(KEYS, Stage.TERMS, Stage.OPERANDS) if key not in _OF_SCALES]
_OF_DETAILS = (
    "presum",
    "total_bits",
    "total_reach",
    "sum_through",
    "order",
    "group_rounding",
    "scaling",
    "addend",
)
_OF_EDGES = "lowest_alignment", *keys_in(KEYS, Stage.SUM_EDGES), "nan_result"


def phrase(unit: Accumulator, name: str) -> str:
    """Return the words in which a report states one of the unit's choices, such as `terms.bits`."""
    *inner, key = name.split(".")
    words = choice_words(levels_of(unit)[len(inner)], key)
    return f"its {'inner' if len(inner) == 1 else 'innermost'} level {words}" if inner else words


def pipeline(unit: Accumulator, product: DotProduct) -> list[str]:
    """Return the steps of the unit in the order in which it takes them, each with a heading."""
    levels = unit.levels()
    is_scaled_later = any(level.apply_scales != "no" for level in levels)
    steps = [
        (
            "operands",
            [*_departures(unit, _OF_READING), *_departures(unit, () if is_scaled_later else _OF_SCALES)],
        )
    ]
    for level in levels:
        steps.append(
            (
                _heading(level),
                [*_adding(level, product), *(_departures(level, _OF_EDGES) if level.is_inner else ())],
            )
        )
        if level.apply_scales != "no":
            steps.append(("scales", [choice_words(level, "apply_scales"), *_departures(unit, _OF_SCALES)]))
    if unit.type not in ("result", "exact", product.result.name):
        steps.append(
            ("result", [f"rounds the total to {product.result} {ROUNDING_WORDS[unit.last_rounding]}"])
        )
    steps.append(("edges", list(_departures(unit, _OF_EDGES))))
    return [f"{heading}: {'; '.join(phrases)}" for heading, phrases in steps if phrases]


def _departures(level: Accumulator, keys: Iterable[str]) -> Iterator[str]:
    """Yield the phrase for each of these keys that has an effect, unless its default goes without saying."""
    for key in keys:
        if not level.idled_by(key) and (
            getattr(level, key) != getattr(EXACT, key) or (KEYS[key].is_main and key != "join")
        ):
            yield choice_words(level, key)


def _heading(level: Accumulator) -> str:
    if not level.is_inner:
        return "total"
    span = f"each {level.length} products" if level.length != 1 else "each product"
    span = "the row" if level.length == "row" else span
    if level.interleave == 2:
        return f"{span}, the even and the odd ones apart"
    return f"{span}, dealt in turn to {level.interleave} sums" if level.interleave > 1 else span


def _adding(level: Accumulator, product: DotProduct) -> Iterator[str]:
    """Yield the phrases that say how one level adds its terms and rounds them."""
    has_inner_level = isinstance(level.terms, Accumulator)
    terms = "those sums" if has_inner_level else "the products"
    if level.sum in ("blocks", "aligned") and not level.is_one_group and level.group != WHOLE_ROW:
        terms += f" in groups of {level.group}" if level.group > 1 else " one at a time"
    if level.sum == "aligned":
        with_total = ", with the total," if level.join == "fused" and not level.is_one_group else ""
        yield f"aligns {terms}{with_total} to {_LARGEST[level.align_to]}"
        yield f"keeps {level.bits} bits below that, cut {ROUNDING_WORDS[level.cut]}"
    elif level.sum == "sequence":
        yield f"adds {terms} in sequence, {_IN_SEQUENCE[level.join]}"
    elif level.sum == "blocks":
        yield f"adds {terms} {_IN_BLOCKS[level.join]}"
    elif level.length != 1:
        yield f"adds {terms} exactly"
    yield from _departures(level, ["join"] if level.sum == "aligned" else [])
    yield from _departures(level, _OF_DETAILS)
    rounding = ROUNDING_WORDS[level.rounding]
    if level.type == "exact" or (level.sum == "exact" and level.type == "result"):
        yield "does not round" if level.is_inner else f"rounds once to {product.result}, {rounding}"
    else:
        type_ = product.result.name if level.type == "result" else level.type
        yield f"rounds to {type_words(type_)}, {rounding}"
