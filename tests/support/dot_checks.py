"""What the tests ask of a few dot products, and tools/dot_sweep.py of them all."""

import itertools

import numpy as np

import tosa_mx
from support import dot_oracle, oracle
from tosa_mx.designs import accumulators_of
from tosa_mx.designs.accumulator import EXACT, DotOperands, all_results, dot_products
from tosa_mx.designs.codes import codes_of
from tosa_mx.diagnosis.addressing import unequal
from tosa_mx.formats import MX
from tosa_mx.numerics import Tensor, encode, to_user
from tosa_mx.vectors.grading import Verifier
from tosa_mx.vectors.grading.grade import Results
from tosa_mx.vectors.suite import cases_of, entry_of

ALIGNED = {"sum": "aligned", "align_to": "leading-bit"}
ACCUMULATORS = [
    *({"sum": way, "type": type_} for way in ("sequence", "blocks") for type_ in ("result", "f16", "f64")),
    *(
        {"rounding": way}
        for way in ("toward-zero", "ties-away", "ties-upward", "downward", "upward", "to-odd")
    ),
    *({"sum": "aligned", "bits": bits} for bits in (13, 25, 30, 60)),
]
FAULTS = [
    *({"lanes_left_out": [lane]} for lane in (0, 13, 31)),
    *({"subnormal_elements": f"flushed-in-{side}"} for side in "ab"),
    {"subnormal_products": "flushed"},
    {"subnormal_sums": "flushed"},
    {"scale_sum": "wraps"},
    {"scale_sum": "clamps"},
    {"nan_scale": "number"},
    {"nan_scale": "zero"},
    {"nan_element": "number"},
    {"nan_element": "zero"},
    {"infinite_element": "number"},
    {"nan_product": "zero"},
    {"lowest_scale": "zero"},
    {"overflow": "largest"},
]
# Units that the vectors must tell apart: each of the above from the exact one, and near neighbours.
PAIRS = [({}, each) for each in ACCUMULATORS + FAULTS]
PAIRS += [(ALIGNED | {"bits": bits}, ALIGNED | {"bits": bits + 1}) for bits in (12, 18, 24, 29)]
PAIRS += [
    (way | {"group": size}, way | {"group": 2 * size})
    for way, size in itertools.product((ALIGNED, {"sum": "blocks"}), (4, 16, 32))
]
PAIRS += [
    (ALIGNED, ALIGNED | each) for each in ({"cut": "downward"}, {"join": "apart"}, {"align_to": "exponents"})
]
PAIRS += [({"sum": "sequence"}, {"sum": "blocks"}), ({"sum": "blocks"}, {"sum": "blocks", "join": "rounded"})]


def cases(name, design="tosa"):
    return cases_of(dot_products()[name], tosa_mx.Design(design))


def diagnosis(unit, name, stimuli, design="tosa", verifier=None):
    """Return the diagnosis from a few cases, or None if they are all exact."""
    outcomes = {}
    for case in cases(name, design):
        if case.stimulus.name in stimuli:
            operands, expected = case.tensors(0)
            actual = Tensor(expected.format, unit(*map(to_user, operands)))
            outcomes[entry_of(case, operands, expected)] = Results(operands, expected, actual)
    grades = (verifier or Verifier(tosa_mx.Design(design))).grades(list(outcomes), outcomes.get)
    return next((grade.diagnosis for grade in grades if not grade.exact), None)


def against_integers(name):
    """For each case: its size, and whether its expected result and `run` both equal the oracle."""
    found = {}
    for case in cases(name):
        operands, expected = case.tensors(0)
        a, b = map(to_user, operands)
        wanted = dot_oracle.matrix_product(a, b, case.conversion.result.name)
        (ran,) = tosa_mx.run(case.form(operands, expected).graph.model(), {"arg0": a, "arg1": b}).values()
        agrees = codes_of(expected).tolist() == wanted == oracle.as_codes(ran).tolist()
        found[case.stimulus.name] = expected.data.size, agrees
    return found


def other_data(product):
    """Operands that owe nothing to the stimulus: any codes, dense and sparse, under scales near and far."""
    random = np.random.default_rng(5)

    def operand(format, density, centre, spread, is_finite):
        codes = [c for c in range(1 << format.bits) if not is_finite or np.isfinite(format.value_of(c))]
        data = random.choice(codes, (1, 16, 192)) * (random.random((1, 16, 192)) < density)
        scales = random.integers(centre - spread, centre + spread + 1, (1, 16, 6)).clip(0, 255 - is_finite)
        return Tensor(MX[format], data.astype(np.uint8), scales.astype(np.uint8))

    ranges = [(127, 0, True), (127, 8, True), (60, 6, True), (188, 6, True), (127, 140, False)]
    for density, range_ in itertools.product((1, 0.15), ranges):
        yield DotOperands(*(operand(format, density, *range_) for format in (product.a, product.b)))

    def cancelling(format, density):
        """A row has one magnitude, so its largest block often sums to zero, and lets the others show."""
        sizes = random.choice(
            [v for v in map(format.value_of, range(1 << format.bits)) if 0 < v < np.inf], 40
        )
        signs = random.choice([-1, 0, 1], (1, 40, 128), p=[density / 2, 1 - density, density / 2])
        scales = random.integers(115, 140, (1, 40, 4)).astype(np.uint8)
        return Tensor(MX[format], encode(signs * sizes[:, None], format), scales)

    yield DotOperands(cancelling(product.a, 0.1), cancelling(product.b, 1))


def exposures(name):
    """For each pair of units: whether the vectors tell them apart, and if not, whether other data does."""
    product = dot_products()[name]
    vectors = [case.stimulus.operands(product, 0) for case in cases(name) if not case.stimulus.seeded]
    vectors.sort(key=lambda operands: np.prod(operands.result_shape) * operands.length)
    found = {}
    for pair in PAIRS:
        by_vectors = _differ(pair, product, vectors)
        found[str(pair)] = by_vectors, not by_vectors and _differ(pair, product, other_data(product))
    return found


def _differ(pair, product, data):
    units = [EXACT.changed(choices) for choices in pair]
    return any(unequal(*(all_results(unit, product, each) for unit in units)).any() for each in data)


def reproduces(design, unit, name):
    """On the seeded cases of a new seed, and on data from outside the suite."""
    product, seeded = dot_products()[name], [case for case in cases(name, design) if case.stimulus.seeded]
    data = [*(case.stimulus.operands(product, 7) for case in seeded), *other_data(product)]
    return not any(
        unequal(
            all_results(accumulators_of(design).of(product), product, each),
            unit(*map(to_user, each.tensors())).reshape(-1),
        ).any()
        for each in data
    )
