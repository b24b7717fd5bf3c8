"""One design for all the dot products that a unit was tried on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_mx.designs.accumulator import Accumulator, Accumulators, DotProduct
from tosa_mx.diagnosis.dot_products.sample import DotEvidence, DotSample
from tosa_mx.diagnosis.dot_products.search import picks

_MOST_CANDIDATES = 8


class DotFit(NamedTuple):
    """The best accumulator for one dot product alone."""

    product: DotProduct
    cases: Sequence[DotEvidence]
    unit: Accumulator


def fitted_accumulators(declared: Accumulators, fits: Sequence[DotFit]) -> Accumulators:
    """One accumulator for as many dot products as it gives the results of, and exceptions for the rest."""
    departed = [fit.unit for fit in fits if fit.unit != declared.of(fit.product)]
    if not departed:
        return declared
    # What many types hide, another shows, so the unit with most to it is the likeliest to serve for all.
    candidates = sorted(dict.fromkeys(departed), key=lambda unit: -len(unit.departures()))[:_MOST_CANDIDATES]
    candidates.append(declared.common)
    served = np.array([_served(fit, candidates) for fit in fits])
    common = candidates[int(served.sum(axis=0).argmax())]
    kept = Accumulators(common, declared.exceptions)
    own = {fit.product.name: fit.unit for fit in fits if not _served(fit, [kept.of(fit.product)], True)[0]}
    return Accumulators(common, (*own.items(), *(each for each in kept.exceptions if each[0] not in own)))


def _served(fit: DotFit, units: Sequence[Accumulator], wholly: bool = False) -> list[bool]:
    """Whether each unit gives the results: a few from each case, or all."""
    if all(unit == fit.unit for unit in units):
        return [True] * len(units)
    sample = DotSample.of(fit.product, fit.cases)
    if not wholly:
        sample = sample.take(picks(sample, np.ones(len(sample), bool), 8))
    return [unit == fit.unit or sample.fits(unit) for unit in units]
