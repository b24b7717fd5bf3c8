"""Holds the dot-product vectors to outside models, on more types than the tests have time for.

python -m tools.dot_sweep oracle     expected values and `run`, against Python integers
python -m tools.dot_sweep exposure   each accumulator and fault shows, wherever other data can show it
python -m tools.dot_sweep fit        units of 13 to 30 bits are fitted, then tried on a new seed
python -m tools.dot_sweep mma        the same for MMA-Sim (needs mmasim and torch)
python -m tools.dot_sweep learn      50 random datapaths of one or two levels are learnt, in up to 3 rounds
"""

import argparse
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import tosa_mx
from tosa_mx.designs.accumulator import DotProduct, dot_products

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support import datapaths, dot_checks, dot_units  # type: ignore[import-not-found]

Findings = Iterator[tuple[str, bool]]  # what was tried, and whether all was well
_DATAPATHS, _MOST_ROUNDS = 50, 3


def oracle(product: DotProduct, number: int) -> Findings:
    for name, (results, agrees) in dot_checks.against_integers(product.name).items():
        yield f"{name}, {results} results", agrees


def exposure(product: DotProduct, number: int) -> Findings:
    for pair, (by_vectors, by_other_data) in dot_checks.exposures(product.name).items():
        yield f"{pair}: {'exposed' if by_vectors else 'hidden'}", by_vectors or not by_other_data


def fit(product: DotProduct, number: int) -> Findings:
    choose = random.Random(number).choice
    precision = product.result.precision
    unit = dot_units.IntegerUnit(
        kept=13 + number * 7 % 18,
        group=choose([4, 8, 16, 32, 32, 64]),
        cut=choose(["zero", "floor", "even", "away", "sticky"]),
        rounding=choose(["even", "zero", "away", "floor"]),
        with_total=choose([True, False]),
        precision=choose([24, 24, precision]),
        result_precision=precision,
    )
    yield from _refit(unit, product)


def mma(product: DotProduct, number: int) -> Findings:
    if (product.a.name[:2], product.b.name[:2], product.result.name) == ("f8", "f8", "f32"):
        yield from _refit(dot_units.mma_sim, product)
    elif product.name == "dot-mxf4E2M1FN-mxf4E2M1FN-to-f32":
        yield from _refit(partial(dot_units.mma_sim, packed=True), product)


def _refit(unit: Callable[..., object], product: DotProduct) -> Findings:
    design = tosa_mx.verify(unit, product.name).design
    yield f"{unit} as {design.accumulator}", dot_checks.reproduces(design, unit, product.name)


def learn(seed: int) -> Findings:
    """Learn a random datapath, with a new suite from its design for as long as `verify` asks for one."""
    name, unit = datapaths.random_datapath(seed)
    design, rounds, is_settled = tosa_mx.Design(), 0, False
    while not is_settled and rounds < _MOST_ROUNDS:
        report = tosa_mx.verify(unit, name, design=design)
        design, rounds = report.design, rounds + 1
        is_settled = "not settled" not in str(report) and "unexplained" not in str(report)
    verdict = f"{'settled' if is_settled else 'not settled'} after round {rounds}"
    yield (
        f"{name}, datapath {seed}, {verdict}: {design.accumulator}",
        dot_checks.reproduces(design, unit, name),
    )


def _findings(sweep: str, glob: str, first: int) -> Findings:
    if sweep == "learn":
        for seed in range(first, first + _DATAPATHS):
            yield from learn(seed)
        return
    for number, product in zip(itertools.count(first), dot_products().values()):
        if product.is_basic and fnmatchcase(product.name, glob):
            yield from (
                (f"{product.name} {text}", is_well) for text, is_well in _SWEEPS[sweep](product, number)
            )


_SWEEPS = {sweep.__name__: sweep for sweep in (oracle, exposure, fit, mma)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sweep", choices=[*_SWEEPS, "learn"])
    parser.add_argument("--select", default="*", metavar="GLOB", help="of dot products")
    parser.add_argument("--seed", type=int, default=0, help="for the units that are drawn")
    options = parser.parse_args()
    outcomes = []
    for text, is_well in _findings(options.sweep, options.select, 1000 * options.seed):
        print("ok  " if is_well else "FAIL", text, flush=True)
        outcomes.append(is_well)
    print(f"{sum(outcomes)} of {len(outcomes)} are well")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
