"""Makes one design from the fits of a unit's casts and dot products, with remarks on what was measured."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tosa_mx.designs import (
    Design,
    annotated,
)
from tosa_mx.designs.accumulator import Accumulator
from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.changes import undotted_key
from tosa_mx.diagnosis.casts.combining import CastFit, likeliest_equivalent, with_casts
from tosa_mx.diagnosis.dot_products.combining import DotFit, with_accumulators
from tosa_mx.diagnosis.fits import Fit
from tosa_mx.support.diagnostics import plural


@np.errstate(all="ignore")
def fitted_design(
    declared: Design, fits: Sequence[Fit[Any, Any]], remarks: Sequence[str] = ()
) -> tuple[Design, list[str]]:
    """Return one design that combines the fits of a unit's conversions, and remarks on it.

    It is the user's design, `declared`, with the measured choices written over it. The remarks say what was
    measured and what is left open, and end with the given ones. The design also keeps them, and which of its
    keys are guesses, so that `Design.save` writes both.
    """
    casts = [CastFit(fit) for fit in fits if isinstance(fit.choices, Choices)]
    dots = [DotFit(fit) for fit in fits if isinstance(fit.choices, Accumulator)]
    # Of equally good fits the first is chosen, so the casts by deprecated operators go last.
    design, on_casts = with_casts(declared, sorted(casts, key=lambda each: each.conversion.deprecated))
    design = with_accumulators(design, dots)
    # A guess about `scale_meanings.255` marks the whole key `scale_meanings`.
    guesses = {undotted_key(key) for each in casts for key in each.fit.guessed_keys}
    # A rounded log2 of a ratio is assumed to come with a rounded division. The type of that division,
    # `ratio_type`, is a guess if it comes from this assumption and not from the results.
    guesses |= {
        "ratio_type" for each in casts if likeliest_equivalent(each).ratio_type != each.own.ratio_type
    }
    guesses |= {f"accumulator.{key}" for each in dots for key in each.fit.guessed_keys}
    remarks = [*_remarks([*casts, *dots]), *on_casts, *remarks]
    return annotated(design, remarks, guesses), remarks


def _remarks(fits: Sequence[CastFit | DotFit]) -> Iterator[str]:
    """Yield the opening remarks of a saved design: how many conversions were fitted, and each fit's own.

    A remark that several conversions share is given once, under the name of the first.
    """
    if fits:
        measured = f"{len(fits)} {plural('conversion', len(fits))}"
        is_partial = any(each.fit.unexplained for each in fits)
        gives = "every result but those listed below" if is_partial else "every result"
        yield f"Fitted to {measured}, where it gives {gives}. Other conversions were not measured."
    names: dict[str, list[str]] = {}
    for each in fits:
        for remark in each.fit.remarks:
            names.setdefault(remark, []).append(each.conversion.name)
    for remark, (first, *others) in names.items():
        yield f"{first} and {len(others)} more: {remark}." if others else f"{first}: {remark}."
