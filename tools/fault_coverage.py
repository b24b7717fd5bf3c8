"""Which faults the default suite catches, beside Arm's: `python -m tools.fault_coverage [FOLDER]`.

Prints the rows that docs/evidence.md sums. Then it checks that the suite exposes the whole catalogue on every
conversion, and that `verify` names it on the 60 pairs. With FOLDER, Arm's CAST tests are generated there
unless they are there already, which needs tosa-tools.
"""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

import tosa_mx
from tools import arm_suite
from tools.arm_judge import ArmJudge
from tosa_mx.designs.blocks import LANE_COUNT
from tosa_mx.designs.codes import tensor_of, values_of
from tosa_mx.designs.comparison import differences, violations
from tosa_mx.designs.conversions import CastKind, Conversion, conversions
from tosa_mx.designs.converter import TOSA, Changes, limit
from tosa_mx.designs.converter.casting import modelled
from tosa_mx.diagnosis.casts import Evidence, diagnose
from tosa_mx.diagnosis.casts.changes import applied
from tosa_mx.diagnosis.casts.names import Named, known_names, lanes_left_out
from tosa_mx.formats import BOOL, FloatFormat
from tosa_mx.ir.attributes import Constant
from tosa_mx.ir.types import TensorType
from tosa_mx.numerics.constants import tensor_of as constant_tensor
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.tensor_files import read_arm
from tosa_mx.vectors.stimulus import stimuli

TABLE = {
    CastKind.ENCODE: (
        *("rule-floor", "rule-rceil", "scale-high", "threshold-side", "float32-log2", "toward-zero"),
        *("ties-away", "through-bf16", "flushes-inputs", "flushes-elements", "zero-sign", "swapped-nibbles"),
        *(
            "maximum-without-lane-31",
            "zero-block-127",
            "scale-0-as-normal",
            "specials-ignored",
            "scale-always-0",
        ),
    ),
    CastKind.DECODE: (
        *("toward-zero", "ties-away", "flushes-elements", "flushes-outputs", "zero-sign", "swapped-nibbles"),
        *("saturates", "scale-0-as-zero", "scale-254-as-nan", "scale-255-as-infinity", "nan-ignored"),
    ),
}
# The table shows a fault in its first variant, or with these details.
DETAILS: dict[str, Changes] = {
    "rule-floor": {"infinity_scale": 255},
    "rule-rceil": {"infinity_scale": 255},
    "float32-log2": {"log2_of": "ratio", "ratio_type": "f32"},
    "through-bf16": {"inputs_through": "bf16", "maximum_through": "bf16", "results_through": "exact"},
}
SEARCH_BLOCKS = 12_000

Trial = tuple[Tensor, Tensor]  # an operand, and the right result


@cache
def suite_trials(conversion: Conversion) -> list[Trial]:
    """Return the operand and expected result of each case of the default suite, smallest first."""
    operands = sorted(
        (each.operand(conversion, 0) for each in stimuli(conversion)), key=lambda each: each.data.size
    )
    return [(operand, conversion.expected(operand)) for operand in operands]


def search_trial(conversion: Conversion, blocks: int) -> Trial:
    """Random bits that owe nothing to the suite, to find out whether a fault can change any result.

    Significands are cut short and nudged, and a block's exponents lie together, so that ties are common.
    """
    random, format, shape = np.random.default_rng(1), conversion.source, (blocks, LANE_COUNT)
    codes = random.integers(-(2**63), 2**63, shape)
    codes >>= random.integers(0, 2, shape) * random.integers(0, 64, shape)
    if isinstance(format, FloatFormat) and conversion.kind is not CastKind.DECODE:
        tops = random.integers(0, format.sign_bit, (blocks, 1))
        drops = random.integers(0, 2 ** random.integers(0, format.bits, (blocks, 1)), shape)
        cut = random.integers(0, format.fraction_bits + 1, (blocks, 1))
        nudges = random.integers(-1, 2, shape) * random.integers(0, 2, (blocks, 1))
        magnitudes = (((tops - drops) >> cut) << cut) + nudges
        codes = magnitudes.clip(0, format.sign_bit - 1) | (codes & format.sign_bit)
        if not (
            conversion.kind is CastKind.ENCODE
            or isinstance(conversion.result, FloatFormat)
            or conversion.result is BOOL
        ):
            codes[np.isnan(values_of(codes, format))] = 0
    elif format.bits < 8:
        codes &= (1 << format.bits) - 1
    scales = random.integers(0, 256, (blocks // 4, 4)) if conversion.kind is CastKind.DECODE else None
    operand = tensor_of(
        codes.reshape(-1, 2 if conversion.kind is CastKind.NVVM else 4 * LANE_COUNT), format, scales
    )
    return operand, conversion.expected(operand)


def faults(conversion: Conversion) -> list[Named]:
    """Return the faults that have a name, and one for each single lane left out of the maximum."""
    lanes = range(LANE_COUNT if conversion.kind is CastKind.ENCODE else 0)
    named = [_on_its_rule(each, conversion) for each in known_names(conversion)]
    return [*(each for each in named if each.variants), *(lanes_left_out((lane,)) for lane in lanes)]


def _on_its_rule(fault: Named, conversion: Conversion) -> Named:
    """Restrict the IEEE top exponent to where it shows. Elsewhere it is only a scale that is too high."""
    if fault.name != "ieee-top-exponent":
        return fault
    if conversion.source.precision <= conversion.result.precision:
        return fault._replace(variants=())
    return fault._replace(variants=tuple({**each, "scale_rule": "floor"} for each in fault.variants))


def faulty_result(conversion: Conversion, fault: Changes, operand: Tensor) -> Tensor:
    return modelled(applied(TOSA, fault), conversion, operand)


def exposes(trials: Sequence[Trial], conversion: Conversion, fault: Changes) -> bool:
    return any(
        differences(conversion, right, faulty_result(conversion, fault, given)).any()
        for given, right in trials
    )


def catalogue_coverage(conversion: Conversion, search_blocks: int) -> tuple[int, list[str]]:
    """Return how many variants of faults the suite exposes, and those that only a random search does."""
    search, exposed, missed = [search_trial(conversion, search_blocks)], 0, []
    for fault in faults(conversion):
        for number, variant in enumerate(fault.variants):
            if exposes(suite_trials(conversion), conversion, variant):
                exposed += 1
            elif exposes(search, conversion, variant):
                missed.append(f"{conversion.name}: {fault.name}, variant {number}")
    return exposed, missed


def names_given(conversion: Conversion, fault: Changes) -> tuple[Sequence[Evidence], tuple[str, ...]]:
    """Return a faulty converter's results, and the names that `verify` gives if they explain them all."""
    evidence = [
        Evidence(given, right, faulty_result(conversion, fault, given))
        for given, right in suite_trials(conversion)
    ]
    found = next(filter(None, diagnose(conversion, evidence)), None)
    return evidence, sum(found.faults, ()) if found else ()


def catalogue_diagnoses(conversion: Conversion) -> dict[str, tuple[str, ...]]:
    """Return the names given to each fault that the suite exposes, in its last variant that shows."""
    diagnoses = {}
    for fault in faults(conversion):
        showing = (
            each for each in fault.variants[::-1] if exposes(suite_trials(conversion), conversion, each)
        )
        if variant := next(showing, None):
            _, diagnoses[fault.name] = names_given(conversion, variant)
    return diagnoses


def arm_tests(folder: Path, scratch: Path) -> Iterator[tuple[Conversion, Tensor, ArmJudge]]:
    """Yield Arm's valid CAST tests that have a block-scaled side."""
    by_types = {(pair.element("operand"), pair.element("result")): pair for pair in _pairs()}
    arm_suite.generate(folder, ["cast"])
    for test in arm_suite.cases(folder, ["cast"]):
        if test.expected_failure:
            continue
        body = tosa_mx.load(test.model).functions[0].body
        assert body is not None
        *_, cast, _ = body.operations
        source, result = cast.operands[0].type, cast.results[0].type
        assert isinstance(source, TensorType) and isinstance(result, TensorType)
        if conversion := next(
            (p for types, p in by_types.items() if types == (source.element, result.element)), None
        ):
            if isinstance(constant := body.operations[0].attributes.get("values"), Constant):
                operand = constant_tensor(constant)
            else:
                operand = read_arm(test.folder / test.description["ifm_file"][0], source, "input")
            yield conversion, operand, ArmJudge(test.folder, conversion, scratch / test.name)


def print_table(tests: Sequence[tuple[Conversion, Tensor, ArmJudge]]) -> bool:
    print("| Cast | Fault | Pairs that it affects | Caught | Named | Not conforming | Caught by Arm's |")
    print("|---|---|---|---|---|---|---|")
    complete = True
    for kind, names in TABLE.items():
        for name in names:
            count: Counter[str] = Counter()
            pairs = (pair for pair in _pairs() if pair.kind is kind)
            for pair in pairs:
                if not (fitting := [each for each in faults(pair) if each.name == name]):
                    continue
                fault = fitting[0]
                changes = {**fault.variants[0], **DETAILS.get(name, {})}
                if name == "threshold-side" and limit(TOSA, pair).inclusive:
                    changes = {"on_threshold": "steps"}
                evidence, named = names_given(pair, changes)
                caught = any(differences(pair, case.expected, case.actual).any() for case in evidence)
                if not (caught or exposes([search_trial(pair, SEARCH_BLOCKS)], pair, changes)):
                    continue
                count["affected"] += 1
                count["caught"] += caught
                count["named"] += fault.name in named
                count["beyond"] += any(violations(pair, case.operand, case.actual).any() for case in evidence)
                results = (
                    (judge, faulty_result(pair, changes, given))
                    for each, given, judge in tests
                    if each == pair
                )
                count["arm"] += any(not judge.accepts(result) for judge, result in results)
            cells = [count[column] for column in ("affected", "caught", "named", "beyond")]
            side = "to" if kind is CastKind.ENCODE else "from"
            print(
                "|",
                " | ".join(map(str, [side, fault.description, *cells, count["arm"] if tests else ""])),
                "|",
                flush=True,
            )
            complete &= count["affected"] == count["named"]
    return complete


def print_naming(pairs: Sequence[Conversion]) -> bool:
    found = [(pair, *each) for pair in pairs for each in catalogue_diagnoses(pair).items()]
    unnamed = [f"{pair.name}: {name} is not named" for pair, name, named in found if name not in named]
    alone = sum(named == (name,) for _, name, named in found)
    counts = (
        f"{alone} named alone, {len(found) - alone - len(unnamed)} among others, {len(unnamed)} not named"
    )
    print(*unnamed, f"Whole catalogue on {len(pairs)} pairs: {len(found)} faults show, {counts}", sep="\n")
    return not unnamed


def _pairs() -> list[Conversion]:
    return [each for each in conversions().values() if each.lanes == LANE_COUNT and not each.deprecated]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fault_coverage", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER", help="for Arm's tests")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="after the table, every Nth conversion only"
    )
    options = parser.parse_args()
    folder, some = options.folder, slice(None, None, options.every)
    with tempfile.TemporaryDirectory() as scratch:
        tests = list(arm_tests(folder, Path(scratch))) if folder else []
        complete = print_table(tests)
    coverage = [
        catalogue_coverage(conversion, SEARCH_BLOCKS) for conversion in list(conversions().values())[some]
    ]
    missed = [line for _, lines in coverage for line in lines]
    print(f"\nArm's tests with a block-scaled side: {len(tests)}", *missed, sep="\n")
    exposed = sum(count for count, _ in coverage)
    print(f"Whole catalogue on {len(coverage)} conversions: {exposed} exposed, {len(missed)} missed")
    complete &= print_naming(_pairs()[some])
    return int(bool(missed) or not complete)


if __name__ == "__main__":
    sys.exit(main())
