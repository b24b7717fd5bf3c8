"""Hold `tosa-mx compare` to Arm's tools: `python -m tools.compare_arm_suite FOLDER [OPERATOR...]`.

On a seeded sample of Arm's conformance tests, it must accept the results of Arm's ordinary model. Then one
element at a time is moved to the last value inside each end of its range, and to the first outside, and the
verdict must be `tosa_verify`'s. Needs `pip install tosa-tools==2026.11.0`.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import warnings
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import tosa_mx
from benchmarks.harness import arm_tool
from tools import arm_sample, arm_suite
from tools.run_arm_suite import judged_files, verify_on_arm
from tosa_mx.comparing import Comparison
from tosa_mx.formats import F8E8M0FNU, MX, FloatFormat, NumberFormat
from tosa_mx.ir import entry_function, stored_type
from tosa_mx.numerics import Array, Tensor, code_dtype, decode, encode
from tosa_mx.support.errors import Status
from tosa_mx.tensor_files import read_arm, write_arm


class Trial:
    """One test, with the results of Arm's ordinary model in a folder."""

    def __init__(self, case: arm_suite.Case, scratch: Path) -> None:
        self.case, self.results, self._references = case, scratch / "results", scratch / "references"
        for folder, precise in ((self.results, 0), (self._references, 1)):
            folder.mkdir()
            flags = [
                f"--test_desc={case.folder / 'desc.json'}",
                f"--output_dir={folder}",
                f"--precise_mode={precise}",
            ]
            subprocess.run([arm_tool("tosa_reference_model"), *flags], capture_output=True, check=True)
        self.model = tosa_mx.load(case.model)

    def ours(self) -> Comparison:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return tosa_mx.compare(self.model, self.results, require="spec")

    def arms(self) -> str | None:
        """Why `tosa_verify` rejects the results, if it does."""
        return verify_on_arm(self.case, self.results, self._references)

    def nudges(self, seed: str) -> Iterator[str]:
        """Change the results on disk, and yield what was done to them."""
        draw = random.Random(seed)
        files = dict(zip(self.case.description["ofm_name"], self.case.description["ofm_file"], strict=True))
        port = draw.choice(
            [
                each
                for each in entry_function(self.model).outputs
                if each.tensor_name in judged_files(self.case)
            ]
        )
        name = str(port.tensor_name)
        path = self.results / files[name]
        original = read_arm(path, stored_type(port.type), name)
        index = tuple(draw.randrange(size) for size in original.shape)
        format = original.format

        def write(rank: int) -> bool:
            data = original.data.copy()
            if (element := _element(rank, format)) is not None:
                data[index] = element
                write_arm(path, replace(original, data=data))
            return element is not None

        ends = [_rank(original.data[index], format)] * 2
        for far in _extremes(format):  # a failure tells the range
            if (
                write(far)
                and (mismatch := self.ours().mismatch)
                and mismatch.allowance
                and mismatch.name == name
            ):
                scale = _scale_at(mismatch.actual, original, index)
                limits = [end / scale for end in mismatch.allowance.range_at(index)]
                if np.isfinite(limits).all():
                    ends = [
                        _last_within(limit, way, format) for limit, way in zip(limits, (-1, 1), strict=True)
                    ]
                break
        for rank in dict.fromkeys((ends[0] - 1, ends[0], ends[1], ends[1] + 1)):
            if write(rank):
                was, now = (
                    decode(np.asarray(x), format) for x in (original.data[index], _element(rank, format))
                )
                yield f"{name}{list(index)} from {was} to {now}"


def _scale_at(results: Sequence[Tensor], tensor: Tensor, index: tuple[int, ...]) -> float:
    scales = results[1].data if results[-1].format is F8E8M0FNU and len(results) == 2 else tensor.scales
    if scales is None or scales.shape == tensor.shape:
        return 1
    return F8E8M0FNU.value_of(int(scales[(*index[:-1], index[-1] // MX[tensor.format].size)]))


def _extremes(format: NumberFormat) -> tuple[int, int]:
    """Values are counted by their rank: their distance from zero, in steps."""
    if isinstance(format, FloatFormat):
        top = format.largest_code + format.has_infinity
        return (-top if format.signed else 0), top
    return format.minimum, format.maximum


def _rank(element: Array, format: NumberFormat) -> int:
    code = int(np.asarray(element).view(code_dtype(format))) % (1 << format.bits)
    if not isinstance(format, FloatFormat):
        return format.integer_of(code)
    return format.sign_bit - code if format.signed and code >= format.sign_bit else code


def _element(rank: int, format: NumberFormat) -> Array | None:
    lowest, highest = _extremes(format)
    if not lowest <= rank <= highest:
        return None
    if not isinstance(format, FloatFormat):
        return encode(np.asarray(rank / 2**format.fraction_bits if format.is_fixed_point else rank), format)
    return np.asarray(rank if rank >= 0 else format.sign_bit - rank, code_dtype(format)).view(format.storage)


def _last_within(limit: float, way: int, format: NumberFormat) -> int:
    lowest, highest = _extremes(format)
    ranks = range(lowest, highest + 1)
    if format.bits > 32:
        return int(limit)

    def value(rank: int) -> float:
        return float(decode(np.asarray(_element(rank, format)), format))

    return lowest + (
        bisect_right(ranks, limit, key=value) - 1 if way > 0 else bisect_left(ranks, limit, key=value)
    )


def outcomes(case: arm_suite.Case, elements: int = 1) -> Iterator[tuple[str, str]]:
    """What kind each outcome is, and its details."""
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(case, Path(scratch))
        ours = trial.ours()
        if not ours:
            yield _explained(case, ours, trial.arms()) or "WRONG: Arm's results are not accepted", str(ours)
            return
        yield "Arm's results are accepted", ""
        if trial.arms():
            yield "tosa_verify rejects Arm's own results", str(trial.arms())
            return
        pristine = {path: path.read_bytes() for path in trial.results.iterdir()}
        for number in range(elements):
            for change in trial.nudges(f"{case.name} {number}"):
                ours, arms = trial.ours(), trial.arms()
                if ours.status is (Status.INVALID if arms else Status.OK):
                    yield "both reject" if arms else "both accept", change
                else:
                    yield (
                        _explained(case, ours, arms) or "WRONG: the verdicts differ",
                        f"{change}\n{ours}\n{arms}",
                    )
            for path, data in pristine.items():
                path.write_bytes(data)


def _explained(case: arm_suite.Case, ours: Comparison, arms: str | None) -> str | None:
    """The reasons for another verdict that docs/differences.md gives."""
    modes = {rule["mode"] for rule in case.description["meta"]["compliance"]["tensors"].values()}
    if ours.status is Status.UNSUPPORTED and case.operator == "while_loop":
        return "no verdict without the values inside a loop"
    if ours.status is Status.UNSUPPORTED and not arms and "only NaNs" in str(ours):
        return "no verdict on an output that holds only NaNs"
    if ours and arms and "validateDataDP" in arms and "validateElement" not in arms:
        return "within the absolute bound, but not the limit on variance or bias"
    if ours and arms and case.operator == "fft2d" and "lclbnd0" in case.name:
        return "tosa_verify takes the largest real and the largest imaginary input apart"
    if not arms and "FROM_BLOCK" in modes and "is not within 0.5 ulp" in str(ours):
        return "tosa_verify has the earlier, wider bound on a cast from block-scaled"
    if not arms and case.operator == "cast" and "is not within 0.5 ulp" in str(ours):
        return "tosa_verify lets a cast from an integer be 1 ulp low"
    if not arms and case.operator == "reduce_product" and _may_underflow(ours):
        return "tosa_verify allows for a partial product that underflows"
    if ours and arms and case.operator == "reduce_product" and _is_just_outside(arms):
        return "our bound on a product that underflows is wider by less than 1%"
    if not arms and "MAX_RELATIVE" in modes:
        return "tosa_verify bounds any float resize by the generator's range, not by the input"
    if arms and "Non-matching NaN" in arms and "validateBlockScaledData" in arms and ours.values[0].exact:
        return "tosa_verify examines the elements under a NaN scale"
    if not arms and "as tabulated" in str(ours):
        return "tosa_verify does not enforce the tables of special values"
    if "FP_SPECIAL" in modes and bool(ours) == bool(arms):
        return "tosa_verify's FP_SPECIAL mode is not the specification's bound"
    return None


def _is_just_outside(complaint: str) -> bool:
    """Return whether `tosa_verify` reports an error within 1% of its bound."""
    found = re.search(
        r"difference of -?(\S+) compared to the error bound - low: \S+ & high: (\S+)", complaint
    )
    return found is not None and float(found[1]) < 1.01 * float(found[2])


def _may_underflow(ours: Comparison) -> bool:
    """Whether each product that fails has a subnormal partial product, in some order of its factors."""
    assert ours.mismatch and ours.mismatch.event.operation
    (factors,), axis = ours.mismatch.event.operands, ours.mismatch.event.operation.attributes["axis"]
    assert isinstance(factors.format, FloatFormat) and isinstance(axis, int)
    least = np.abs(decode(factors.data, factors.format)).clip(max=1).prod(axis, keepdims=True)
    return bool((least[ours.mismatch.wrong] < 2.0**factors.format.min_exponent).all())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the sample is written, or reused from")
    parser.add_argument("operators", nargs="*", default=arm_suite.OPERATORS, metavar="OPERATOR")
    parser.add_argument("--per-group", type=int, default=2, help="tests of each profile and extension")
    parser.add_argument("--elements", type=int, default=3, help="elements to move in each test")
    parser.add_argument("--verbose", action="store_true", help="also show the differences that have a reason")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for operator in options.operators:
        for case in arm_sample.sample(options.folder, operator, options.per_group):
            for kind, details in outcomes(case, options.elements):
                counts[kind] += 1
                if kind.startswith("WRONG") or (options.verbose and "\n" in details):
                    print(f"{case.name}: {kind}: {details}\n", flush=True)
    print(*(f"{count:7,}  {kind}" for kind, count in counts.most_common()), sep="\n")
    return int(any(kind.startswith("WRONG") for kind in counts))


if __name__ == "__main__":
    sys.exit(main())
