"""Selects and names the cases that are made from a user's own tensors."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TypeVar

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Design, matches
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_OWN_CASES
from tosa_mx.tensor_files import ListedTensor
from tosa_mx.vectors.dot_stimulus import DotStimulus
from tosa_mx.vectors.stimulus import Stimulus
from tosa_mx.vectors.suite.cases import ValidCase
from tosa_mx.vectors.suite.own_matrices import MatrixCases, notes_on, paired
from tosa_mx.vectors.suite.own_tensors import casts_from, is_cast_first, notes_on_casts, parts_of
from tosa_mx.vectors.suite.selection import preferred, remoteness

_LABEL_LENGTH = 64
_HALF_LABEL = 30  # for each of the two names in the label of a dot product

_Conversion = TypeVar("_Conversion", Conversion, DotProduct)
_Stimulus = TypeVar("_Stimulus", Stimulus, DotStimulus)
_Notes = dict[str, dict[str, None]]  # each note, with the names of the tensors that it is about, in order


def own_cases(
    tensors: Sequence[ListedTensor], design: Design, patterns: Sequence[str], products: Sequence[DotProduct]
) -> tuple[list[ValidCase], list[str]]:
    """Return the cases that the globs select, and notes on the tensors that are changed first or left out.

    `products` are the dot products on offer, with the ports that the user's unit has.
    """
    notes: _Notes = {}
    of_dots = [pattern for pattern in patterns if "dot" in pattern.lower()]
    of_casts = [pattern for pattern in patterns or ["*"] if not pattern.lower().startswith("dot")]
    found = itertools.chain(
        _cast_cases(tensors, design, of_casts, notes) if of_casts else (),
        _dot_cases(tensors, design, of_dots, products, notes) if of_dots else (),
    )
    cases = list(itertools.islice(found, MAX_OWN_CASES + 1))
    if len(cases) > MAX_OWN_CASES:
        raise UsageError(f"the tensors make over {MAX_OWN_CASES:,} cases; choose fewer with --select")
    return cases, [f"{note}: {clip(', '.join(map(quoted, names)), 200)}" for note, names in notes.items()]


def _cast_cases(
    tensors: Sequence[ListedTensor], design: Design, patterns: Sequence[str], notes: _Notes
) -> Iterator[ValidCase]:
    load = lru_cache(maxsize=1)(lambda listed: listed.load())  # a tensor's cases are made one after another
    labels: set[str] = set()
    for listed in tensors:
        label = _label(listed.name, labels)
        offered = [
            (cast, part)
            for cast in casts_from(listed)
            for part in parts_of(listed, label, cast, design, load)
        ]
        selected = _selected(offered, patterns, partial(is_cast_first, listed))
        has_whole_blocks = (listed.type.static_shape or (1,))[-1] % LANE_COUNT == 0
        usable = [case for case in selected if has_whole_blocks or case[0].kind is CastKind.PLAIN]
        for note in notes_on_casts(listed, [cast for cast, _ in usable], len(usable) < len(selected)):
            notes.setdefault(note, {})[listed.name] = None
        yield from (ValidCase(conversion, part, design) for conversion, part in usable)


def _dot_cases(
    tensors: Sequence[ListedTensor],
    design: Design,
    patterns: Sequence[str],
    products: Sequence[DotProduct],
    notes: _Notes,
) -> Iterator[ValidCase]:
    cutter, all_matrices = MatrixCases(design), paired(tensors, products[0].has_addend)
    used = {listed.name for matrices in all_matrices for listed in matrices if listed}
    if unused := dict.fromkeys(listed.name for listed in tensors if listed.name not in used):
        notes["in no dot product"] = unused
    labels: set[str] = set()
    for matrices in all_matrices:
        label = _label(f"{matrices.a.name[-_HALF_LABEL:]}_by_{matrices.b.name[-_HALF_LABEL:]}", labels)
        fed = [product for product in products if matrices.can_feed(product)]
        # Only the presence of scales changes how the matrices are cut.
        parts = {
            has_scales: list(itertools.islice(cutter.stimuli(matrices, product, label), MAX_OWN_CASES + 1))
            for has_scales, product in {product.has_scales: product for product in fed}.items()
        }
        offered = [(product, part) for product in fed for part in parts[product.has_scales]]
        for product, stimulus in _selected(offered, patterns, remoteness):
            for note, name in notes_on(matrices, product):
                notes.setdefault(note, {})[name] = None
            yield ValidCase(product, stimulus, design)


def _selected(
    offered: Sequence[tuple[_Conversion, _Stimulus]],
    patterns: Sequence[str],
    rank: Callable[[_Conversion], int],
) -> list[tuple[_Conversion, _Stimulus]]:
    """Return the cases that the globs select. Each glob prefers the conversions of the lowest rank."""
    by_name = {f"{conversion.name}-{part.name}": (conversion, part) for conversion, part in offered}
    chosen: set[str] = set()
    for pattern in patterns:
        chosen.update(preferred({name: rank(by_name[name][0]) for name in by_name if matches(name, pattern)}))
    return [case for name, case in by_name.items() if name in chosen]


def _label(name: str, taken: set[str]) -> str:
    """Return a unique label for a folder's name. Some file systems ignore case, and a final dot."""
    label = stem = re.sub(r"[^A-Za-z0-9_.]", "_", name)[-_LABEL_LENGTH:].rstrip(".") or "_"
    repeats = 1
    while label.lower() in taken:
        repeats += 1
        label = f"{stem}_{repeats}"
    taken.add(label.lower())
    return label
