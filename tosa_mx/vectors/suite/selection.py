"""Selects cases by name, by target and by shard."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from tosa_mx.designs import Conversion, matches
from tosa_mx.designs.accumulator import DotProduct
from tosa_mx.formats import F16
from tosa_mx.spec import DRAFT_EXTENSIONS, VERSIONS, Target
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.vectors.suite.cases import Case, ValidCase

_ON_REQUEST = ("nvvm", "dot")  # cases with such a prefix are selected only by a glob that contains it


def choose(
    offered: Sequence[Case], target: Target, patterns: Sequence[str] = (), excluded: Sequence[str] = ()
) -> list[Case]:
    """Return the cases that a glob of `patterns` selects, none of `excluded` does, and the target allows."""
    by_name = {case.name: case for case in offered}
    selected: set[str] = set()
    for pattern in patterns or ["*"]:
        excluded_prefixes = tuple(word for word in _ON_REQUEST if word not in pattern.lower())
        names = (
            name for name in matching(list(by_name), [pattern]) if not name.startswith(excluded_prefixes)
        )
        selected.update(preferred({name: remoteness(by_name[name].conversion) for name in names}))
    if not selected:
        raise UsageError(
            "--select matches only cases that need 'nvvm' or 'dot' in the glob, as in 'dot-*-cancel'"
        )
    selected = set(without(list(selected), excluded))
    cases = [case for case in offered if case.name in selected and case.suits(target)]
    if not any(isinstance(case, ValidCase) for case in cases) and not (patterns and cases):
        raise UsageError(f"the target {target} allows none of the {len(selected)} cases selected")
    # A model that declared 1.0 would clash with flags that name a later extension.
    if DRAFT_EXTENSIONS.intersection(target.extensions or ()):
        return [
            replace(case, version=VERSIONS[-1]) if isinstance(case, ValidCase) else case for case in cases
        ]
    return cases


def remoteness(conversion: Conversion | DotProduct) -> int:
    """Rank a conversion for `preferred`. Dot products to f16 come late, and those without scales last."""
    if not isinstance(conversion, DotProduct):
        return 0
    return 2 * (not conversion.has_scales) + (conversion.result is F16)


def preferred(ranks: Mapping[str, int]) -> list[str]:
    """Return the names that a glob selects, which are those of the lowest rank among all that it matches."""
    lowest = min(ranks.values(), default=None)
    return [name for name, rank in ranks.items() if rank == lowest]


def without(names: Sequence[str], excluded: Sequence[str]) -> list[str]:
    """Return the names that match none of the globs."""
    kept = [name for name in names if not any(matches(name, pattern) for pattern in excluded)]
    if not kept:
        raise UsageError(f"--exclude leaves none of the {len(names)} cases selected")
    return kept


def matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Return the names that match any of the globs, ignoring case, or all of them if there is no glob."""
    found: set[str] = set()
    for pattern in patterns:
        fitting = {name for name in names if matches(name, pattern)}
        if not fitting:
            is_prefix = any(matches(name, f"{pattern}-*") for name in names)
            example = f", such as {quoted(f'{pattern}-*') if is_prefix else names[0]}" if names else ""
            raise UsageError(
                f"--select {quoted(pattern)} matches no case; it is a glob over whole names{example}"
            )
        found |= fitting
    return [name for name in names if name in found or not patterns]


def grouped(cases: Sequence[Case]) -> list[list[Case]]:
    """Return a group for the cases of each conversion, and a group of one for each refusal."""
    runs = groupby(cases, lambda case: case.conversion if isinstance(case, ValidCase) else case.name)
    return [list(run) for _, run in runs]


def shard(cases: Sequence[Case], number: int, count: int) -> list[Case]:
    """Return one shard. A diagnosis uses all of a conversion's cases, so they stay together if they can."""
    if count > len(cases):
        raise UsageError(f"{len(cases)} cases cannot fill {count} shards")
    groups = grouped(cases)
    if len(groups) < count:
        groups = [[case] for case in cases]
    return [case for group in groups[number - 1 :: count] for case in group]
