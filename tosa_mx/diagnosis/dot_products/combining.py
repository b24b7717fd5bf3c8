"""Writes the fits of many dot products into one design: a common accumulator, and exceptions to it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tosa_mx.designs import (
    Design,
    accumulators_of,
)
from tosa_mx.designs.accumulator import Accumulator
from tosa_mx.diagnosis.dot_products.sample import DotSample
from tosa_mx.diagnosis.fits import Fit, explaining_most

_EXCERPT_PRODUCTS = 2048  # from each case of a dot product
_MOST_ACCUMULATORS = 8  # that are tried as the common one


class DotFit:
    """The fit of one dot product, which tells whether another accumulator explains its results too."""

    def __init__(self, fit: Fit[Accumulator, DotSample]) -> None:
        """Wrap the fit of one dot product. `own` holds the accumulator that was fitted to it."""
        self.fit, self.own, self.conversion = fit, fit.choices, fit.sample.product

    @cached_property
    def _excerpt(self) -> DotSample:
        """Return a few of the dot product's results from each case, to try an accumulator on quickly."""
        sample = self.fit.sample
        return sample.take(sample.from_each_case(np.ones(len(sample), bool), _EXCERPT_PRODUCTS))

    def is_explained_by(self, accumulator: Accumulator) -> bool:
        """Return whether an accumulator is this dot product's own fit, or gives every result of an excerpt.

        The excerpt has a small part of each case. That proves nothing, but is enough to rank accumulators.
        """
        return accumulator == self.own or self._excerpt.fits(accumulator)

    def needs_exception_to(self, accumulator: Accumulator) -> bool:
        """Return whether an accumulator is not this dot product's own fit, and misses any of its results."""
        return accumulator != self.own and not self.fit.sample.fits(accumulator)


def with_accumulators(design: Design, fits: Sequence[DotFit]) -> Design:
    """Return the design with one accumulator for most of the fitted dot products, and exceptions for others.

    The common accumulator is the one, among the fits and the design's own, that explains the most of them.
    The design is returned unchanged if every fit agrees with it.
    """
    declared = accumulators_of(design)
    changed = dict.fromkeys(fit.own for fit in fits if fit.own != declared.of(fit.conversion))
    if not changed:
        return design
    # A choice that one pair of types hides may show in another. So the fits with the most departures, or
    # choices that differ from the exact sum, are the likeliest to explain the others.
    candidates = sorted(changed, key=lambda each: -len(each.departures()))[:_MOST_ACCUMULATORS]
    common = explaining_most([*candidates, *(declared.of(fit.conversion) for fit in fits)], fits)
    table = common.departures() | declared.exceptions
    shared = accumulators_of(Design(accumulator=table))
    new_exceptions = {
        fit.conversion.name: fit.own.departures()
        for fit in fits
        if fit.needs_exception_to(shared.of(fit.conversion))
    }
    # The first exception that matches holds, so the new ones go first. They replace old ones of their name.
    kept = {name: value for name, value in table.items() if name not in new_exceptions}
    return Design(design.as_dict() | {"accumulator": new_exceptions | kept})
