"""The choice among the cases: by name, by target and by shard."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from tosa_mx.designs import matches
from tosa_mx.spec import DRAFT_EXTENSIONS, VERSIONS, Target
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.vectors.suite.cases import Case, Vectors
from tosa_mx.vectors.suite.refusals import RefusalCase

_ON_REQUEST = ("nvvm", "dot")  # only a pattern with such a word selects the cases that start with it


def choose(offered: Sequence[Case], target: Target, patterns: Sequence[str] = ()) -> list[Case]:
    names = [case.name for case in offered]
    selected: set[str] = set()
    for pattern in patterns or ["*"]:
        unasked = tuple(word for word in _ON_REQUEST if word not in pattern.lower())
        selected.update(name for name in matching(names, [pattern]) if not name.startswith(unasked))
    if not selected:
        raise UsageError(
            "--select matches only cases that need 'nvvm' or 'dot' in the glob, as in 'dot-*-cancel'"
        )
    cases = [case for case in offered if case.name in selected and case.suits(target)]
    if not any(isinstance(case, Vectors) for case in cases) and not (patterns and cases):
        raise UsageError(f"the target {target} allows none of the {len(selected)} cases selected")
    # A model that declared 1.0 would clash with flags that name a later extension.
    if DRAFT_EXTENSIONS.intersection(target.extensions or ()):
        return [replace(case, version=VERSIONS[-1]) if isinstance(case, Vectors) else case for case in cases]
    return cases


def matching(names: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The names that fit any of the globs, in either case; all of them if there is no glob."""
    found: set[str] = set()
    for pattern in patterns:
        fitting = {name for name in names if matches(name, pattern)}
        if not fitting:
            begun = any(matches(name, f"{pattern}-*") for name in names)
            example = f", such as {quoted(f'{pattern}-*') if begun else names[0]}" if names else ""
            raise UsageError(
                f"--select {quoted(pattern)} matches no case; it is a glob over whole names{example}"
            )
        found |= fitting
    return [name for name in names if name in found or not patterns]


def grouped(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases of each conversion or dot product together, and each refusal alone."""
    return [list(run) for _, run in groupby(cases, _subject)]


def _subject(case: Case) -> object:
    if isinstance(case, RefusalCase):
        return case.name
    return case.conversion if isinstance(case, Vectors) else case.product


def shard(cases: Sequence[Case], number: int, count: int) -> list[Case]:
    """Deal out whole conversions while there are enough, since a diagnosis draws on all their cases."""
    if count > len(cases):
        raise UsageError(f"{len(cases)} cases cannot fill {count} shards")
    hands = grouped(cases)
    if len(hands) < count:
        hands = [[case] for case in cases]
    return [case for hand in hands[number - 1 :: count] for case in hand]
