"""One whole comparison, from the inputs to the files that it writes. The command and Python share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tosa_mx.api import with_random_inputs, write_inputs
from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.device import Bench, Device, extract_cases, judge_device
from tosa_mx.comparing.extraction import extract, require_empty
from tosa_mx.comparing.judging import judge_results
from tosa_mx.comparing.matching import match
from tosa_mx.comparing.pairing import ModelPair
from tosa_mx.comparing.plot import draw
from tosa_mx.comparing.report import Comparison
from tosa_mx.comparing.searching import search
from tosa_mx.comparing.tracing import Subject, inputs_among
from tosa_mx.inspection import require_plottable, write_plot
from tosa_mx.numerics import Tensor
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import Results


@dataclass(frozen=True)
class Job:
    """The options of `compare`, apart from those that say how to read and run a model."""

    criteria: Criteria
    seed: int | None = None
    rank: bool = False
    allow_overflow: bool = False
    save_inputs: Path | None = None
    extract: Path | None = None
    plot: Path | None = None

    def __post_init__(self) -> None:
        """Refuse the files that could not be written, before the long work rather than after it."""
        if self.plot is not None:
            require_plottable(self.plot)
        if self.extract is not None:
            require_empty(self.extract)

    def judge(
        self, subject: Subject, results: Results, given: Mapping[int, Tensor] | None
    ) -> tuple[Comparison, Sequence[Tensor]]:
        """Judge a device's results, and return the inputs too. If `given` is None, the results hold them."""
        if self.rank:
            raise UsageError(f"--rank applies only to two models, and {results} holds results")
        inputs = inputs_among(results, subject.function) if given is None else self._completed(subject, given)
        return judge_results(subject, results, inputs, self.criteria, self.extract is not None), inputs

    def run_device(
        self, subject: Subject, device: Device, given: Mapping[int, Tensor]
    ) -> tuple[Comparison, Sequence[Tensor]]:
        """Run a device, judge it and extract any cases from it. Return the inputs too."""
        if self.rank:
            raise UsageError("--rank applies only to two models, and not to a device")
        if not subject.function.outputs:
            raise UsageError(
                f"{subject.model.source.path} has no outputs, so a device would have nothing to give"
            )
        inputs = self._completed(subject, given)
        with TemporaryDirectory(prefix="tosa-mx-") as folder:
            bench = Bench(subject, inputs, device, Path(folder))
            comparison = judge_device(bench, self.criteria)
            notes = extract_cases(bench, comparison, self.criteria, self.extract) if self.extract else []
        return replace(comparison, notes=[*comparison.notes, *notes]), inputs

    def compare(
        self, first: Subject, second: Subject, given: Mapping[int, Tensor]
    ) -> tuple[Comparison, Sequence[Tensor]]:
        """Compare two models, and return the inputs on which the report was made."""
        if self.criteria.require == "spec":
            raise UsageError(
                "--require spec applies only to a device's results; for two models, use --min-sqnr"
            )
        keeps_case = self.extract is not None
        pair = ModelPair(
            first, second, match(first, second), self.criteria, self.rank, keeps_case, self.allow_overflow
        )
        if len(given) == len(first.function.inputs) or self.criteria.min_sqnr is not None:
            inputs = self._completed(first, given)
            return pair.compare(inputs, pair.second_inputs(inputs)), inputs
        from tosa_mx.interpreter.random_inputs import varied_inputs  # numpy.random is slow to load

        draws = varied_inputs(
            first.model,
            first.function,
            int(self.seed or 0),
            given=given,
            max_iterations=first.settings.max_iterations,
            max_tensor_bytes=first.settings.max_tensor_bytes,
        )
        return search(pair, draws)

    def write_files(
        self, comparison: Comparison, subject: Subject, inputs: Sequence[Tensor], other: str
    ) -> Comparison:
        """Write the files that were asked for. Return the report, with a note if no case could be made."""
        if self.save_inputs is not None:
            write_inputs(self.save_inputs, inputs, subject.function)
        if self.plot is not None:
            write_plot(self.plot, draw(comparison, f"{other} against {subject.model.source.path}"))
        if self.extract is None or comparison.shipped is not None:
            return comparison
        if comparison.mismatch is None or comparison.passed:
            why_not: str | None = "no value failed"
        else:
            why_not = extract(comparison.mismatch, self.criteria, self.extract)
        notes = [*comparison.notes, f"nothing was extracted, as {why_not}"]
        return replace(comparison, notes=notes) if why_not else comparison

    def _completed(self, subject: Subject, given: Mapping[int, Tensor]) -> list[Tensor]:
        return with_random_inputs(subject.model, subject.function, given, self.seed, subject.settings)
