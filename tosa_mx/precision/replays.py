"""Adds the terms of one sum again, to see what a sound accumulator can make of them."""

import numpy as np

from tosa_mx.formats import FloatFormat
from tosa_mx.numerics import Array, decode, encode, spacing


def is_exact_in_any_order(terms: Array, accumulator: FloatFormat) -> bool:
    """Return whether the terms are all multiples of the last place of the largest total that they reach."""
    largest_total = max(terms.clip(min=0).sum(), -terms.clip(max=0).sum())
    return not np.fmod(terms, spacing(np.asarray(largest_total), accumulator)).any()


def replayed_error(terms: Array) -> float:
    """Return the largest error that a running f32 total reaches in any of the six orders."""
    orders = _six_orders(terms)
    errors = np.abs(np.cumsum(orders.astype(np.float32), axis=1) - np.cumsum(orders, axis=1))
    return float(errors[np.isfinite(errors)].max(initial=0))


def replayed_results(terms: Array, format: FloatFormat, has_bias: bool) -> Array:
    """Return the total that f32 reaches in each of the six orders, rounded to the result's type.

    A bias is the last term. The specification adds it to the rounded total, so that is replayed too.
    """
    totals = np.cumsum(_six_orders(terms).astype(np.float32), axis=1)[:, -1]
    if has_bias and terms.size > 1:
        totals = np.append(totals, replayed_results(terms[:-1], format, has_bias=False) + terms[-1])
    return decode(encode(totals, format), format)


def _six_orders(terms: Array) -> Array:
    """Return the terms as given, sorted by value and sorted by magnitude, each forwards and backwards."""
    orders = np.stack([terms, np.sort(terms), terms[np.argsort(np.abs(terms))]])
    return np.concatenate([orders, orders[:, ::-1]])
