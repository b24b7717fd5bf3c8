"""Makes one design of the fits of many conversions: common choices, and tables for the exceptions."""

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
from tosa_mx.designs.converter import CHOICES, TOSA, Choices
from tosa_mx.diagnosis.casts.brackets import Bracket, bracket_words, brackets
from tosa_mx.diagnosis.casts.examination import Examination
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.settings import BRACKETS, applied, differing, undone
from tosa_mx.numerics import NAN_SCALE
from tosa_mx.support.diagnostics import plural

_PROBE_ELEMENTS = 4096


class _Fit:
    """Tells whether other choices serve a conversion as well as its own."""

    def __init__(self, examination: Examination) -> None:
        self.examination, self.own = examination, examination.choices
        self.conversion = examination.sample.conversion
        self._loss = examination.sample.bare().loss(self.own) if examination.unexplained else 0
        self._verdicts = {self.own: True}

    @property
    def sample(self) -> Sample:
        return self.examination.sample.bare()  # so that nothing large outlives its use

    def is_served_by(self, choices: Choices) -> bool:
        choices = choices.changed({key: getattr(self.own, key) for key in (*BRACKETS, "open")})
        if choices not in self._verdicts:
            sample = self.sample
            probe = sample.take(spread(np.arange(len(sample)), _PROBE_ELEMENTS // self.conversion.lanes))
            self._verdicts[choices] = all(each.loss(choices) <= self._loss for each in (probe, sample))
        return self._verdicts[choices]


def fitted_design(declared: Design, examinations: Sequence[Examination]) -> tuple[Design, list[str]]:
    """The design, and remarks on what it leaves unexplained or only brackets."""
    if not examinations:
        return declared, []
    with np.errstate(all="ignore"):
        fits = sorted(map(_Fit, examinations), key=lambda fit: fit.conversion.deprecated)
        kinds = {
            kind: of_kind for kind in CastKind if (of_kind := [f for f in fits if f.conversion.kind is kind])
        }
        common = {kind: _common(of_kind) for kind, of_kind in kinds.items()}
        _harmonise(common, kinds)
        wanted = {fit: _nearest_to(common[fit.conversion.kind], fit) for fit in fits}
        bracketed = _bracketed(wanted)
        for kind, of_kind in kinds.items():
            still_open = frozenset(key for key in common[kind].open if _is_unmeasured(key, of_kind, wanted))
            common[kind] = common[kind].changed({"open": still_open})
            for fit in of_kind:
                wanted[fit] = wanted[fit].changed({"open": still_open | _unfitted_specials(fit, wanted[fit])})
            same = next((fit for fit in of_kind if not differing(wanted[fit], common[kind])), None)
            common[kind] = wanted[same] if same else common[kind]
        design = _with_common(declared, kinds, common)
        for fit in fits:
            design = _with_exception(design, fit, wanted)
        return design, list(_remarks(wanted, bracketed))


def _common(fits: Sequence[_Fit]) -> Choices:
    """What serves most. What one type hides another shows, so a departure that harms none is kept for all."""

    def served(choices: Choices) -> int:
        return sum(fit.is_served_by(choices) for fit in fits)

    best = max(dict.fromkeys(map(_natural, fits)), key=served)
    for fit in fits:
        if not fit.is_served_by(best) and served(merged := _nearest_to(best, fit)) > served(best):
            best = merged
    return best


def _harmonise(common: dict[CastKind, Choices], kinds: dict[CastKind, list[_Fit]]) -> None:
    """Where two kinds of cast depart in one choice, and one value serves both, they share it."""
    for first, kind in combinations(kinds, 2):
        for key in differing(common[first], TOSA).keys() & differing(common[kind], TOSA).keys():
            shared = undone(common[kind], [key], common[first])
            if all(fit.is_served_by(shared) or not fit.is_served_by(common[kind]) for fit in kinds[kind]):
                common[kind] = shared


def _natural(fit: _Fit) -> Choices:
    """The likeliest of the forms that the results cannot tell apart."""
    choices = fit.own
    if choices.scale_rule == "tosa-legacy":
        has_byte = isinstance(choices.infinity_scale, int)
        rceil = choices.changed({"scale_rule": "rceil"} | ({} if has_byte else {"infinity_scale": NAN_SCALE}))
        choices = rceil if fit.is_served_by(rceil) else choices
    # Whoever takes the log2 of a ratio in some type has divided in it too, though few results show that.
    divided = choices.changed({"ratio_type": choices.log2_type})
    return divided if choices.log2_of == "ratio" and fit.is_served_by(divided) else choices


def _nearest_to(common: Choices, fit: _Fit) -> Choices:
    """The common choices, with as few of the conversion's own as it needs."""
    if fit.is_served_by(common):
        return common
    choices = _natural(fit)
    for key, value in differing(common, choices).items():
        if fit.is_served_by(trial := applied(choices, {key: value})):
            choices = trial
    return choices


def _bracketed(wanted: dict[_Fit, Choices]) -> dict[tuple[str, float], Bracket]:
    """Conversions that share a number narrow its bracket together. This puts it in their choices."""
    found: dict[tuple[str, float], Bracket] = {}
    numbers = {
        fit: [
            (key, value)
            for key in ("scale_rule", "tie_window")
            if isinstance(value := getattr(choices, key), float) and value
        ]
        for fit, choices in wanted.items()
    }
    for fit, choices in wanted.items():
        own = brackets(fit.sample, choices) if numbers[fit] and fit.conversion.kind is CastKind.ENCODE else {}
        for number in numbers[fit]:
            if number[0] in own:
                (low, high), (other_low, other_high) = own[number[0]], found.get(number, own[number[0]])
                found[number] = max(low, other_low), min(high, other_high)
    for fit, choices in wanted.items():
        known = {f"{number[0]}_bracket": found[number] for number in numbers[fit] if number in found}
        wanted[fit] = choices.changed(dict.fromkeys(BRACKETS, ()) | known)
    return found


def _is_unmeasured(key: str, fits: Sequence[_Fit], wanted: dict[_Fit, Choices]) -> bool:
    """Whether a choice that the design left open makes no difference to these results."""
    others = (*CHOICES[key].words, *([1, 200] if CHOICES[key].reader and key != "scale_rule" else []))
    return all(fit.is_served_by(wanted[fit].changed({key: value})) for fit in fits for value in others)


def _unfitted_specials(fit: _Fit, choices: Choices) -> frozenset[str]:
    """What a NaN or Inf does is left open if no choice gives it, provided that all else is explained."""
    if not (fit.examination.unexplained and fit.conversion.kind is CastKind.ENCODE):
        return frozenset()
    sample = fit.sample
    misses, special = sample.misses(choices), ~np.isfinite(sample.numbers)
    if (misses.rows & ~special.any(axis=1)).any():
        return frozenset()
    if not (misses.scales.any() or (misses.elements & ~special).any()):
        return frozenset({"special_elements"})
    has_nan = np.isnan(sample.numbers).any(axis=1)
    blocks = {"nan_scale": has_nan, "infinity_scale": ~has_nan}
    return frozenset(key for key, mask in blocks.items() if (mask & misses.rows).any())


def _with_common(
    design: Design, kinds: dict[CastKind, list[_Fit]], common: dict[CastKind, Choices]
) -> Design:
    """A choice goes on top if every kind of cast that was measured agrees on it, and no table has it."""
    changes = {
        kind: common[kind].departures(choices_of(design, fits[0].conversion)) for kind, fits in kinds.items()
    }
    on_top = {
        key: value
        for table in changes.values()
        for key, value in table.items()
        if all(common[kind].stated(key) == value for kind in kinds if kind in CHOICES[key].kinds)
        and not any(isinstance(inner, dict) and key in inner for inner in design.as_dict().values())
    }
    design = with_table(design, "", on_top)
    for kind, fits in kinds.items():
        table = common[kind].departures(choices_of(design, fits[0].conversion))
        design = with_table(design, str(kind.name).lower(), table)
    return design


def _with_exception(design: Design, fit: _Fit, wanted: dict[_Fit, Choices]) -> Design:
    """Under the widest scope in which all that was measured needs the same."""

    def lacks(each: _Fit) -> dict[str, Any]:
        return wanted[each].departures(choices_of(design, each.conversion))

    if not (table := lacks(fit)):
        return design
    for scope in _scopes(fit.conversion):
        covered = [each for each in wanted if covers(scope, each.conversion)]
        if len({each.conversion.name.removeprefix("deprecated-") for each in covered}) > 1 and all(
            lacks(each) == table for each in covered
        ):
            return with_table(design, scope, table)
    return with_table(design, fit.conversion.name, table)


def _scopes(conversion: Conversion) -> list[str]:
    source, result = (short_name(conversion.element(side)) for side in ("operand", "result"))
    scopes = {
        CastKind.ENCODE: [f"*-to-{result}", f"{source}-to-mx*"],
        CastKind.DECODE: [f"{source}-to-*", f"mx*-to-{result}"],
    }
    return scopes.get(conversion.kind, [])


def _remarks(wanted: dict[_Fit, Choices], bracketed: dict[tuple[str, float], Bracket]) -> Iterator[str]:
    left = [fit for fit in wanted if fit.examination.unexplained]
    measured = f"{len(wanted)} {plural('conversion', len(wanted))}"
    gives = "every result but those listed below" if left else "every result"
    yield f"Fitted to {measured}, where it gives {gives}. Other conversions were not measured."
    for (key, _), bracket in bracketed.items():
        yield f"Only bracketed: {bracket_words(key, bracket)}. Generate a suite from this design to close in."
    for fit, choices in wanted.items():
        name, sample = fit.conversion.name, fit.sample
        yield from (f"{name}: {remark}." for remark in fit.examination.remarks)
        if fit not in left:
            continue
        share = f"{count(sample.misses(choices).rows)} of {len(sample)} {fit.conversion.row_noun}s"
        if _unfitted_specials(fit, choices):
            yield f'{name}: {share} are unexplained. All hold a NaN or Inf, which is left as "any".'
        else:
            yield f"{name}: {share} are unexplained."
