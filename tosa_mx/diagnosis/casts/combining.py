"""Writes the fits of many casts into one design: common choices, and tables for the exceptions.

Choices *explain* a cast, in this module, if their error on its results is no larger than its own fit's.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tosa_mx.designs import (
    CastKind,
    Conversion,
    Design,
    choices_of,
    count,
    covers,
    short_name,
    spread,
    with_table,
)
from tosa_mx.designs.converter import KEYS, TOSA, Choices
from tosa_mx.diagnosis.casts.brackets import bracket_words, brackets
from tosa_mx.diagnosis.casts.changes import BRACKET_KEYS, applied, differing, undone
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.fits import Bracket, Fit, explaining_most
from tosa_mx.diagnosis.search import score
from tosa_mx.numerics import NAN_SCALE

_EXCERPT_ELEMENTS = 4096  # of a cast; choices are tried on these before they are tried on all
_A_LOW_AND_A_HIGH_BYTE = 1, 200  # These are arbitrary.


class CastFit:
    """The fit of one cast, which tells whether other choices explain that cast too."""

    def __init__(self, fit: Fit[Choices, Sample]) -> None:
        """Wrap the fit of one cast, whose choices are `own`.

        Other choices explain the cast if their total error is no larger than that of `own`. `_is_explained`
        remembers the answer for each set of choices that has been tried.
        """
        self.fit, self.own, self.conversion = fit, fit.choices, fit.sample.conversion
        self._own_error = score(self.sample, self.own) if fit.unexplained else 0
        self._is_explained = {self.own: True}

    @property
    def sample(self) -> Sample:
        """Return a fresh copy of the cast's results, so that the large arrays in its caches are freed."""
        return self.fit.sample.uncached()

    def is_explained_by(self, choices: Choices) -> bool:
        """Return whether the choices have no larger an error on this cast's results than its own fit has.

        A few rows are tried first, and the answer is remembered.
        """
        # The ranges of thresholds, and the set of open keys, change no predicted result. They are copied from
        # the cast's own fit, so that choices which differ only in those share one remembered answer.
        choices = choices.changed({key: getattr(self.own, key) for key in (*BRACKET_KEYS, "open")})
        if choices not in self._is_explained:
            sample = self.sample
            excerpt = sample.take(spread(np.arange(len(sample)), _EXCERPT_ELEMENTS // self.conversion.lanes))
            self._is_explained[choices] = all(
                score(each, choices) <= self._own_error for each in (excerpt, sample)
            )
        return self._is_explained[choices]

    def nearest_to(self, common: Choices) -> Choices:
        """Return the choices nearest to `common` that explain this cast's results as its own fit does.

        `common` holds the choices that the design is to share between casts of this kind. The search starts
        from the most plausible of the choices that are equivalent to this cast's own, and takes on each value
        of `common` in turn that does not raise the error.
        """
        if self.is_explained_by(common):
            return common
        choices = likeliest_equivalent(self)
        for key, value in differing(common, choices).items():
            if self.is_explained_by(trial := applied(choices, {key: value})):
                choices = trial
        return choices


def with_casts(declared: Design, fits: Sequence[CastFit]) -> tuple[Design, list[str]]:
    """Return the design `declared` with the fitted choices of the casts written into it, and remarks on them.

    Each kind of cast, such as encoding, gets the `common` choices that explain most of its conversions.
    `wanted` has what each cast needs, as near to those as its results allow, and any difference is written as
    an exception. The remarks say which results are unexplained, and which thresholds are only bracketed,
    which means that the results show no more than a range for them.
    """
    kinds = {
        kind: of_kind for kind in CastKind if (of_kind := [f for f in fits if f.conversion.kind is kind])
    }
    common = {kind: _common_choices(of_kind) for kind, of_kind in kinds.items()}
    _share_choices_between_kinds(common, kinds)
    wanted = {fit: fit.nearest_to(common[fit.conversion.kind]) for fit in fits}
    bracketed = _record_brackets(wanted)  # This also writes the ranges into `wanted`.
    for kind, of_kind in kinds.items():
        # A key stays "any" if the results do not show its value. A key about NaN or Inf becomes "any" if the
        # blocks that hold those are the only ones that the fit does not give.
        still_open = frozenset(key for key in common[kind].open if _is_unmeasured(key, of_kind, wanted))
        for fit in of_kind:
            wanted[fit] = wanted[fit].changed(
                {"open": still_open | _open_keys_for_specials(fit, wanted[fit])}
            )
        # If a cast needs no exception, its open keys and brackets become the common ones.
        typical = (wanted[fit] for fit in of_kind if not differing(wanted[fit], common[kind]))
        common[kind] = next(typical, common[kind].changed({"open": still_open}))
    design = _with_common(declared, kinds, common)
    for fit in fits:
        design = _with_exception(design, fit, wanted)
    return design, list(_remarks_on_casts(wanted, bracketed))


def _common_choices(fits: Sequence[CastFit]) -> Choices:
    """Return the one set of choices that explains the largest number of these casts.

    Choices explain a cast if their error on it is no larger than its own fit's. Each fit is put in the most
    plausible of its equivalent forms, and the best of those is taken first. It then takes on what each other
    cast needs, if that explains more casts, because a choice that one type hides may show in another.
    """
    best = explaining_most(map(likeliest_equivalent, fits), fits)
    for fit in fits:
        best = explaining_most([best, fit.nearest_to(best)], fits)
    return best


def _share_choices_between_kinds(
    common: dict[CastKind, Choices], kinds: dict[CastKind, list[CastFit]]
) -> None:
    """Change `common`, the choices of each kind of cast, so that two kinds agree on a key where they can.

    If both differ from TOSA in a key, the later kind takes the earlier one's value, provided that this
    explains all those of its casts that were explained before. `kinds` has the fits of each kind.
    """
    for first, kind in combinations(kinds, 2):
        for key in differing(common[first], TOSA).keys() & differing(common[kind], TOSA).keys():
            shared = undone(common[kind], [key], common[first])
            if all(
                fit.is_explained_by(shared) or not fit.is_explained_by(common[kind]) for fit in kinds[kind]
            ):
                common[kind] = shared


def likeliest_equivalent(fit: CastFit) -> Choices:
    """Return a cast's fitted choices, in the most plausible form that explains its results equally well.

    The rceil scale rule is preferred to the obsolete tosa-legacy rule. A rounded log2 of the ratio of a
    block's maximum to the rule's threshold is taken to come with a division that is rounded to the same type.
    """
    choices = fit.own
    if choices.scale_rule == "tosa-legacy":
        rceil = choices.changed({"scale_rule": "rceil"})
        if choices.infinity_scale == "rule":
            # A block with Inf has the rule's own byte, which is 255 in tosa-legacy but would be 254 in rceil.
            rceil = rceil.changed({"infinity_scale": NAN_SCALE})
        choices = rceil if fit.is_explained_by(rceil) else choices
    # Whoever takes the log2 of a ratio in some type has divided in it too, though few results show that.
    divided = choices.changed({"ratio_type": choices.log2_type})
    return divided if choices.log2_of == "ratio" and fit.is_explained_by(divided) else choices


def _record_brackets(wanted: dict[CastFit, Choices]) -> dict[tuple[str, float], Bracket]:
    """Return the range in which each fitted threshold must lie, by the threshold's key and value.

    `wanted` maps each cast to its choices, and is changed in place so that their `_bracket` keys hold these
    ranges. Where several casts measured the same number, its range is the part that all of theirs share.
    """
    found: dict[tuple[str, float], Bracket] = {}
    for fit, choices in wanted.items():
        if fit.conversion.kind is CastKind.ENCODE and (numbers := _thresholds(choices)):
            for key, (low, high) in brackets(fit.sample, choices).items():
                if key in numbers:
                    other_low, other_high = found.get((key, numbers[key]), (low, high))
                    found[key, numbers[key]] = max(low, other_low), min(high, other_high)
    for fit, choices in wanted.items():
        known = {f"{key}_bracket": found.get((key, value), ()) for key, value in _thresholds(choices).items()}
        wanted[fit] = choices.changed(dict.fromkeys(BRACKET_KEYS, ()) | known)
    return found


def _thresholds(choices: Choices) -> dict[str, float]:
    """Return the values of `scale_rule` and `tie_window`, by key, but only those that are nonzero numbers."""
    values = {"scale_rule": choices.scale_rule, "tie_window": choices.tie_window}
    return {key: value for key, value in values.items() if isinstance(value, float) and value}


def _is_unmeasured(key: str, fits: Sequence[CastFit], wanted: dict[CastFit, Choices]) -> bool:
    """Return whether the results of these casts stay explained whatever value a key is given.

    `wanted` maps each cast to its choices. Every listed value is tried, and two bytes if the key takes a
    byte.
    """
    # Of the keys that can be open, those that read numbers read a scale byte, but for `scale_rule`.
    takes_a_byte = KEYS[key].reader is not None and key != "scale_rule"
    others = (*KEYS[key].words, *(_A_LOW_AND_A_HIGH_BYTE if takes_a_byte else ()))
    return all(fit.is_explained_by(wanted[fit].changed({key: value})) for fit in fits for value in others)


def _open_keys_for_specials(fit: CastFit, choices: Choices) -> frozenset[str]:
    """Return the keys that a saved design should leave as "any", so as to allow an encoder's NaN and Inf.

    There are none unless every block that `choices` does not give holds a NaN or Inf. If only the codes of
    those elements are wrong, the key is the one for those codes. Otherwise the keys are those for the scale
    of such blocks, which leave the whole block unjudged.
    """
    if not (fit.fit.unexplained and fit.conversion.kind is CastKind.ENCODE):
        return frozenset()
    sample = fit.sample
    misses, special = sample.misses(choices), ~np.isfinite(sample.input_values)
    if (misses.rows & ~special.any(axis=1)).any():
        return frozenset()
    if not (misses.scales.any() or (misses.elements & ~special).any()):
        return frozenset({"special_elements"})
    has_nan = np.isnan(sample.input_values).any(axis=1)
    blocks = {"nan_scale": has_nan, "infinity_scale": ~has_nan}
    return frozenset(key for key, mask in blocks.items() if (mask & misses.rows).any())


def _with_common(
    design: Design, kinds: dict[CastKind, list[CastFit]], common: dict[CastKind, Choices]
) -> Design:
    """Return the design with `common`, the choices of each kind of cast, written into it.

    `kinds` has the fits of each kind. A choice goes at the top of the design if every kind of cast that has
    its key was measured, they all agree, and no table of the design sets that key. Any other choice goes in
    the table of its own kind, such as `[encode]`.
    """
    changes = {
        kind: common[kind].changes_from(choices_of(design, fits[0].conversion))
        for kind, fits in kinds.items()
    }
    on_top = {
        key: value
        for table in changes.values()
        for key, value in table.items()
        if all(kind in common and common[kind].stated(key) == value for kind in KEYS[key].kinds)
        and not any(isinstance(inner, dict) and key in inner for inner in design.as_dict().values())
    }
    design = with_table(design, (), on_top)
    for kind, fits in kinds.items():
        table = common[kind].changes_from(choices_of(design, fits[0].conversion))
        design = with_table(design, (str(kind.name).lower(),), table)
    return design


def _with_exception(design: Design, fit: CastFit, wanted: dict[CastFit, Choices]) -> Design:
    """Return the design with a table for the choices that one cast, `fit`, needs and the design lacks.

    `wanted` maps every measured cast to its choices. The table's title is a glob if that covers several
    measured casts which all need the same, and otherwise the name of this cast.
    """

    def lacks(each: CastFit) -> dict[str, Any]:
        """Return the choices that a cast needs, but that the design does not yet give it."""
        return wanted[each].changes_from(choices_of(design, each.conversion))

    if not (table := lacks(fit)):
        return design
    for glob in _globs(fit.conversion):
        covered = [each for each in wanted if covers(glob, each.conversion)]
        if len({each.conversion.name.removeprefix("deprecated-") for each in covered}) > 1 and all(
            lacks(each) == table for each in covered
        ):
            return with_table(design, (glob,), table)
    return with_table(design, (fit.conversion.name,), table)


def _globs(conversion: Conversion) -> list[str]:
    """Return the globs, such as `f32-to-mx*`, that cover a block cast and others with one of its types."""
    source, result = (short_name(conversion.element(side)) for side in ("operand", "result"))
    globs = {
        CastKind.ENCODE: [f"*-to-{result}", f"{source}-to-mx*"],
        CastKind.DECODE: [f"{source}-to-*", f"mx*-to-{result}"],
    }
    return globs.get(conversion.kind, [])


def _remarks_on_casts(
    wanted: dict[CastFit, Choices], bracketed: dict[tuple[str, float], Bracket]
) -> Iterator[str]:
    """Yield a saved design's remarks on thresholds that are not known exactly, and on unexplained results.

    `wanted` maps each cast to the choices that the design gives it. `bracketed` has the range of each such
    threshold, by its key and value.
    """
    for (key, _), bracket in bracketed.items():
        yield f"Only bracketed: {bracket_words(key, bracket)}. Generate a suite from this design to close in."
    for fit, choices in wanted.items():
        if not fit.fit.unexplained:
            continue
        name, sample = fit.conversion.name, fit.sample
        share = f"{count(sample.misses(choices).rows)} of {len(sample)} {fit.conversion.row_noun}s"
        reason = (
            ' All hold a NaN or Inf, which is left as "any".' if _open_keys_for_specials(fit, choices) else ""
        )
        yield f"{name}: {share} are unexplained.{reason}"
