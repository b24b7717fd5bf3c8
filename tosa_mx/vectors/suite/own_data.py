"""Makes cases from a user's own tensors."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from tosa_mx.designs import LANE_COUNT, CastKind, Conversion, Design, Shape, conversions, matches, short_name
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import F32, F64, IntFormat
from tosa_mx.ir import Element
from tosa_mx.numerics import Tensor, decode
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_OWN_CASES
from tosa_mx.tensor_files import ListedTensor
from tosa_mx.vectors.dot_stimulus import DotStimulus
from tosa_mx.vectors.stimulus import Stimulus
from tosa_mx.vectors.suite.cases import ValidCase
from tosa_mx.vectors.suite.own_matrices import Matrices, MatrixCases, notes_on, paired
from tosa_mx.vectors.suite.own_tensors import converted, is_castable
from tosa_mx.vectors.suite.selection import preferred

_PART_ELEMENTS = 1 << 20  # the most in a case, so that it fits a hex file; half if they have 64 bits
_HIGHEST_RANK = 6  # that level 8k allows
_LABEL_LENGTH = 64
_HALF_LABEL = 30  # for each of the two names in the label of a dot product

Loader = Callable[[ListedTensor], Tensor]
_Candidate = tuple[Conversion, Stimulus]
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
        selected = _selected(listed, _label(listed.name, labels), design, patterns, load)
        has_whole_blocks = (listed.type.static_shape or (1,))[-1] % LANE_COUNT == 0
        usable = [case for case in selected if has_whole_blocks or case[0].kind is CastKind.PLAIN]
        for note in _notes(listed, selected, usable):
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
        offered = [product for product in products if matrices.can_feed(product)]
        for product, stimulus in _selected_parts(matrices, offered, cutter, label, patterns):
            for note, name in notes_on(matrices, product):
                notes.setdefault(note, {})[name] = None
            yield ValidCase(product, stimulus, design)


def _selected_parts(
    matrices: Matrices,
    offered: Sequence[DotProduct],
    cutter: MatrixCases,
    label: str,
    patterns: Sequence[str],
) -> Iterator[tuple[DotProduct, DotStimulus]]:
    """Yield the cases of one pair of matrices that the globs select."""
    parts = {has_scales: list[DotStimulus]() for has_scales in (True, False)}
    for product in {product.has_scales: product for product in offered}.values():  # the rest are cut alike
        parts[product.has_scales] += itertools.islice(
            cutter.stimuli(matrices, product, label), MAX_OWN_CASES + 1
        )
    names = {
        product: [f"{product.name}-{part.name}" for part in parts[product.has_scales]] for product in offered
    }
    chosen: set[str] = set()
    for pattern in patterns:
        fitting = {name: product for product in offered for name in names[product] if matches(name, pattern)}
        chosen.update(preferred(fitting))
    for product in offered:
        named = zip(names[product], parts[product.has_scales], strict=True)
        yield from ((product, part) for name, part in named if name in chosen)


def _label(name: str, taken: set[str]) -> str:
    """Return a unique label for a folder's name. Some file systems ignore case, and a final dot."""
    label = stem = re.sub(r"[^A-Za-z0-9_.]", "_", name)[-_LABEL_LENGTH:].rstrip(".") or "_"
    repeats = 1
    while label.lower() in taken:
        repeats += 1
        label = f"{stem}_{repeats}"
    taken.add(label.lower())
    return label


def _selected(
    listed: ListedTensor, label: str, design: Design, patterns: Sequence[str], load: Loader
) -> list[_Candidate]:
    """Return the cases that the globs select. A glob prefers conversions from the tensor's own type."""
    element = F32 if listed.type.element is F64 else listed.type.element
    offered = {
        f"{conversion.name}-{part.name}": (conversion, part)
        for conversion in conversions().values()
        if _can_feed(element, conversion)
        for part in _parts(listed, label, conversion, design, load)
    }
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        fitting = [name for name in offered if matches(name, pattern)]
        direct = [name for name in fitting if offered[name][0].element("operand") == element]
        chosen.update(direct or fitting)
    return [case for name, case in offered.items() if name in chosen]


def _can_feed(element: Element, conversion: Conversion) -> bool:
    if conversion.kind is CastKind.NVVM:
        return False
    wanted = conversion.element("operand")
    return wanted == element or (is_castable(element) and not isinstance(wanted, IntFormat))


def _notes(listed: ListedTensor, selected: list[_Candidate], usable: list[_Candidate]) -> Iterator[str]:
    element = listed.type.element
    if not listed.type.size:
        yield "left out, being empty"
    elif not any(_can_feed(element, conversion) for conversion in conversions().values()):
        yield f"left out, as no CAST takes {clip(str(element))}"
    elif len(usable) < len(selected):
        yield f"left out of the block casts, as the last dimension is no multiple of {LANE_COUNT}"
    for wanted in dict.fromkeys(conversion.element("operand") for conversion, _ in usable):
        if wanted != element:
            yield f"cast to {short_name(wanted)} first"


def _parts(
    listed: ListedTensor, label: str, conversion: Conversion, design: Design, load: Loader
) -> Iterator[Stimulus]:
    """Yield the tensor in its own shape, or in runs of blocks if it is too large for one case."""
    size, whole_shape = listed.type.size or 0, listed.type.static_shape or ()
    most = _PART_ELEMENTS // 2 if 64 in (conversion.source.bits, conversion.result.bits) else _PART_ELEMENTS
    is_split, wanted = size > most, conversion.element("operand")
    for number, start in enumerate(range(0, size, most), 1):
        run = slice(start, min(start + most, size))
        shape: Shape = whole_shape
        if is_split or not 0 < len(shape) <= _HIGHEST_RANK:
            count = run.stop - run.start
            shape = (count,) if conversion.kind is CastKind.PLAIN else (count // LANE_COUNT, LANE_COUNT)
        purpose = f"the tensor {quoted(clip(listed.name))}"
        purpose += f", elements {run.start} to {run.stop - 1}" if is_split else ""
        purpose += "" if wanted == listed.type.element else f", cast to {short_name(wanted)}"
        name = f"inputs-{label}-part{number}" if is_split else f"inputs-{label}"
        yield Stimulus(name, purpose, partial(_operand, load, listed, run, conversion, design), shape)


def _operand(
    load: Loader, listed: ListedTensor, run: slice, conversion: Conversion, design: Design, _draws: object
) -> Tensor:
    whole, wanted = load(listed), conversion.element("operand")
    blocks = slice(run.start // LANE_COUNT, run.stop // LANE_COUNT)
    scales = None if whole.scales is None else whole.scales.reshape(-1)[blocks]
    part = Tensor(whole.element, whole.data.reshape(-1)[run], scales)
    part = converted(part, wanted, design)
    if conversion.kind is CastKind.PLAIN and isinstance(conversion.result, IntFormat):
        # The integer that a NaN becomes is unpredictable, so no case may ask for it.
        is_nan = np.isnan(decode(part.data, part.format))
        return Tensor(part.element, np.where(is_nan, np.zeros_like(part.data), part.data))
    return part
