"""`tosa_mx.compare`."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from tosa_mx.api import (
    Inputs,
    check_random_flags,
    checked_entry,
    fit_given_inputs,
    globs_from,
    npz_path,
    settings_for,
)
from tosa_mx.comparing.criteria import Criteria
from tosa_mx.comparing.device import DeviceFunction, device_from
from tosa_mx.comparing.job import Job
from tosa_mx.comparing.report import Comparison
from tosa_mx.comparing.tracing import Subject
from tosa_mx.ir import Model
from tosa_mx.model_files import load
from tosa_mx.numerics import Tensor
from tosa_mx.spec import Target
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import clip
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import Results, holds_results, results_in_memory
from tosa_mx.verdicts import legalize_and_describe

if TYPE_CHECKING:
    from tosa_mx.api import DesignSource

FilePath = str | os.PathLike[str]


def compare(
    model: Model,
    other: Model | Mapping[str, object] | FilePath | DeviceFunction | None = None,
    inputs: Inputs = None,
    *,
    device: DeviceFunction | str | None = None,
    device_timeout: float | None = None,
    min_sqnr: float | None = None,
    require: str = "accurate",
    allow: str | Iterable[str] = (),
    rank: bool = False,
    extract: FilePath | None = None,
    plot: FilePath | None = None,
    target: Target | None = None,
    entry: str | None = None,
    legalize: bool = False,
    scale_rule: str | None = None,
    design: "DesignSource | None" = None,
    allow_overflow: bool = False,
    random: bool = False,
    seed: int | None = None,
    save_inputs: FilePath | None = None,
    max_iterations: int = limits.MAX_LOOP_ITERATIONS,
    max_tensor_bytes: int = limits.MAX_TENSOR_BYTES,
) -> Comparison:
    """Judge a device or its results for a model, or run two models and find where they part.

    Args:
        model: From `load` or `parse`, or from a function that rewrites one.
        other: A second model; or results, named as `run` with `keep_intermediates` names them; or the path
            of either; or a function, which is taken as `device`.
        inputs: As for `run`. They may be left out if the results hold them.
        device: In place of `other`, a command as for `--device`, or a function that takes a model and a list
            of arrays, and returns a list of arrays. It is called several times, with different models.
        device_timeout: The seconds that each run of a command may take. The default is 600.
        min_sqnr: The decibels that every float output must reach. A float that has no other verdict
            passes if it reaches them.
        require: "accurate", or "spec" to pass whatever is within TOSA's bounds, however wide those are.
        allow: Globs. A value whose name, location or operator matches one is held only to `min_sqnr`.
        design: A `Design`, a preset or a design file. The casts and block-scaled products that it covers
            must have its bits, unless `require` is "spec".
        rank: With two models, whether to list the changed operators that add most noise.
        extract: A new folder in which to write the first failure as a case for a bug report.
        plot: A picture in which to draw the SQNR along the graph.

    `target`, `entry`, `legalize`, `scale_rule`, `allow_overflow`, `random`, `seed`, `save_inputs`,
    `max_iterations` and `max_tensor_bytes` are as for `run`, and act on both models. With `random` and no
    `min_sqnr`, two models are compared on several draws.

    Returns:
        A report that is true if it passed, and prints as `tosa-mx compare` does. It has `passed`, `status`,
        `first_failure`, `suspects`, `draw`, `shipped` and `values`.

    Raises:
        Error: As `run` does, or if a result has the wrong shape or type, or if a device cannot run the
            model.
    """
    check_random_flags(random, seed, save_inputs)
    if (other is None) == (device is None):
        raise UsageError("compare needs exactly one of `other` and `device`")
    runner = device_from(other if callable(other) else device, device_timeout)
    criteria = Criteria(min_sqnr, require, globs_from(allow, "allow"))
    files = npz_path(save_inputs, "save_inputs"), _path(extract, "extract"), _path(plot, "plot")
    job = Job(criteria, seed, rank, allow_overflow, *files)

    def checked(each: Model) -> Subject:
        if legalize:
            each, _ = legalize_and_describe(each, allow_overflow)
        settings = settings_for(each, scale_rule, design, max_iterations, max_tensor_bytes)
        return Subject(each, checked_entry(each, target, entry, settings), settings)

    def given() -> dict[int, Tensor]:
        return fit_given_inputs(inputs, subject.function, max_tensor_bytes, random, allow_overflow)

    subject = checked(model)
    if runner:
        comparison, tensors = job.run_device(subject, runner, given())
        return job.write_files(comparison, subject, tensors, "the device")
    if isinstance(other, str | os.PathLike) and not holds_results(Path(other)):
        other = load(other)
    if isinstance(other, Model):
        comparison, tensors = job.compare(subject, checked(other), given())
        return job.write_files(comparison, subject, tensors, other.source.path)
    with _opened(other, subject) as results:
        comparison, tensors = job.judge(subject, results, None if inputs is None and not random else given())
        return job.write_files(comparison, subject, tensors, str(results))


def _opened(results: object, subject: Subject) -> AbstractContextManager[Results]:
    if isinstance(results, Mapping):
        return nullcontext(results_in_memory(results, subject.settings.max_tensor_bytes))
    if isinstance(results, str | os.PathLike):
        return subject.open_results(Path(results))
    raise UsageError(f"expected a model, a dict of results by name, or a path; not {type(results).__name__}")


def _path(path: object, keyword: str) -> Path | None:
    if not isinstance(path, str | os.PathLike | None):
        raise UsageError(f"{keyword} must be a path, not {clip(repr(path))}")
    return None if path is None else Path(path)
