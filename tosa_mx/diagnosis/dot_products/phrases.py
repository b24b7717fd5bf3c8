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
from tosa_mx.diagnosis.dot_products.alternatives import depth_and_key
from tosa_mx.diagnosis.dot_products.edits import has_effect, has_inner_level, levels_of

_ALIGNED_TO = {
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
_SCALE_KEYS = "scale_sum", "lowest_scale_sum", "highest_scale_sum", "scale_offset"
_OPERAND_KEYS = [key for key in keys_in(KEYS, Stage.TERMS, Stage.OPERANDS) if key not in _SCALE_KEYS]
_DETAIL_KEYS = (
    "presum",
    "total_bits",
    "total_reach",
    "sum_through",
    "order",
    "group_rounding",
    "scaling",
    "addend",
)
_EDGE_KEYS = "lowest_alignment", *keys_in(KEYS, Stage.SUM_EDGES), "nan_result"


def phrase(accumulator: Accumulator, path: str) -> str:
    """Return the words in which a report states the choice of the key at a path such as `terms.bits`."""
    depth, key = depth_and_key(path)
    words = choice_words(levels_of(accumulator)[depth], key)
    return f"its {'inner' if depth == 1 else 'innermost'} level {words}" if depth else words


def pipeline(accumulator: Accumulator, product: DotProduct) -> list[str]:
    """Return a line for each step that an accumulator takes, in order, as in "total: adds those sums ...".

    The steps are reading the operands, each level of summing, any late scaling, the last rounding, and the
    edge cases. One that has nothing worth saying is left out.
    """
    levels, of_scales = accumulator.levels(), list(_notable_choices(accumulator, _SCALE_KEYS))
    is_scaled_later = any(level.apply_scales != "no" for level in levels)
    of_operands = [*_notable_choices(accumulator, _OPERAND_KEYS), *([] if is_scaled_later else of_scales)]
    steps = [("operands", of_operands)]
    for level in levels:
        of_edges = _notable_choices(level, _EDGE_KEYS) if level.is_inner else ()
        steps.append((_heading(level), [*_adding(level, product), *of_edges]))
        if level.apply_scales != "no":
            steps.append(("scales", [choice_words(level, "apply_scales"), *of_scales]))
    if accumulator.type not in ("result", "exact", product.result.name):
        rounding = ROUNDING_WORDS[accumulator.last_rounding]
        steps.append(("result", [f"rounds the total to {product.result} {rounding}"]))
    steps.append(("edges", list(_notable_choices(accumulator, _EDGE_KEYS))))
    return [f"{heading}: {'; '.join(phrases)}" for heading, phrases in steps if phrases]


def _notable_choices(level: Accumulator, keys: Iterable[str]) -> Iterator[str]:
    """Yield the phrase for each of these keys that has an effect in a level, unless it goes without saying.

    A default goes without saying, except for the main keys, which every report prints. Of those, `join`
    is left out, because the caller's phrase for the way of adding covers its default.
    """
    for key in keys:
        is_notable = getattr(level, key) != getattr(EXACT, key) or (KEYS[key].is_main and key != "join")
        if is_notable and has_effect(key, level):
            yield choice_words(level, key)


def _heading(level: Accumulator) -> str:
    """Return a level's heading in a report: "total", or what an inner one sums, as "each 32 products"."""
    if not level.is_inner:
        return "total"
    span = f"each {level.length} products" if level.length != 1 else "each product"
    span = "the row" if level.length == "row" else span
    if level.interleave == 2:
        return f"{span}, the even and the odd ones apart"
    return f"{span}, dealt in turn to {level.interleave} sums" if level.interleave > 1 else span


def _adding(level: Accumulator, product: DotProduct) -> Iterator[str]:
    """Yield the phrases that say how one level of an accumulator adds its terms, and rounds the sum."""
    terms = "those sums" if has_inner_level(level) else "the products"
    if level.sum in ("blocks", "aligned") and not level.is_one_group and level.group != WHOLE_ROW:
        terms += f" in groups of {level.group}" if level.group > 1 else " one at a time"
    if level.sum == "aligned":
        with_total = ", with the total," if level.join == "fused" and not level.is_one_group else ""
        yield f"aligns {terms}{with_total} to {_ALIGNED_TO[level.align_to]}"
        yield f"keeps {level.bits} bits below that, cut {ROUNDING_WORDS[level.cut]}"
    elif level.sum == "sequence":
        yield f"adds {terms} in sequence, {_IN_SEQUENCE[level.join]}"
    elif level.sum == "blocks":
        yield f"adds {terms} {_IN_BLOCKS[level.join]}"
    elif level.length != 1:
        yield f"adds {terms} exactly"
    yield from _notable_choices(level, ["join"] if level.sum == "aligned" else [])
    yield from _notable_choices(level, _DETAIL_KEYS)
    rounding = ROUNDING_WORDS[level.rounding]
    if level.type == "exact" or (level.sum == "exact" and level.type == "result"):
        yield "does not round" if level.is_inner else f"rounds once to {product.result}, {rounding}"
    else:
        type_ = product.result.name if level.type == "result" else level.type
        yield f"rounds to {type_words(type_)}, {rounding}"
