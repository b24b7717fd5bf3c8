"""Turns the changes in a converter's fit into findings: which are sure, and what are their alternatives."""

from collections.abc import Sequence

import numpy as np

from tosa_mx.designs import Stage, keys_in
from tosa_mx.designs.converter import KEYS, Choices, leaves_open
from tosa_mx.diagnosis.casts.aspects import Aspects
from tosa_mx.diagnosis.casts.brackets import brackets
from tosa_mx.diagnosis.casts.changes import applied, holds, undone, undotted_key, value_of
from tosa_mx.diagnosis.casts.measurements import is_worth_trying, listed_changes, simplified
from tosa_mx.diagnosis.casts.names import known_names
from tosa_mx.diagnosis.casts.naming import NamedChange, named_changes
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import fixed_byte_changes
from tosa_mx.diagnosis.certainty import is_sure, spoiled_groups
from tosa_mx.diagnosis.fits import Finding
from tosa_mx.diagnosis.search import AsGoodAs, alternatives, score
from tosa_mx.numerics import Array

_SPECIALS_KEYS = frozenset(name for name, key in KEYS.items() if key.is_about_specials)
# The keys whose values are fitted numbers, or which move only a few results by one step.
_EASILY_OVERFITTED = frozenset(
    {"lowest_scale", "highest_scale", "scale_meanings", *keys_in(KEYS, Stage.PRECISION)}
)
# These keys change results far and wide, so they are seldom an alternative to another key. To save time, they
# are tried as one only in a fit with few changes.
_FAR_REACHING = frozenset(
    keys_in(KEYS, Stage.MAXIMUM, Stage.SCALE_ARITHMETIC, Stage.SCALE_SOURCE, Stage.PRECISION, Stage.LANES)
).difference(_SPECIALS_KEYS)
_FEW_CHANGES = 2


def findings(
    sample: Sample, choices: Choices, declared: Choices, mismatched: Array
) -> tuple[Choices, list[Finding]]:
    """Return a converter's fit, and a finding for each way in which it differs from what the design allows.

    `choices` is the fit to the results in `sample`, `declared` is the design, and `mismatched` marks the
    rows that break the design. A sure finding lists its alternatives, each of which is the fit with that
    finding undone and one other change made. If one of those makes another change needless, that simpler fit
    and its findings are returned instead.
    """
    conversion, found, explains_all = sample.conversion, [], not score(sample, choices)
    changes = named_changes(conversion, choices, declared)
    for change in changes:
        without = undone(choices, change.keys, declared)
        needing_it = sample.misses(without).excluding(sample.misses(choices))
        # A change that explains no mismatch only keeps what the design allows, beside another change.
        if leaves_open(declared, choices, change.keys) or not needing_it.rows[mismatched].any():
            continue
        sure, caveat = (True, "") if explains_all else _certainty(sample, choices, without, change.keys)
        of_scales = bool(needing_it.scales[mismatched].any())
        rows = (needing_it.scales if of_scales else needing_it.rows) & mismatched
        # With many changes, time is saved by not trying keys such as `maximum` or `lane_order`, which alter
        # so many results that they are seldom an alternative to another key.
        skipped = _FAR_REACHING.difference(change.keys) if len(changes) > _FEW_CHANGES else frozenset()
        other_fits: list[Choices] = []
        if sure:
            other_fits = _alternatives(sample, choices, without, rows, of_scales=of_scales, skipped=skipped)
        options = [change]
        for other_fit in other_fits:
            if len(changes) > 1:
                simpler = simplified(sample, other_fit, declared, mismatched)
                if len(named_changes(conversion, simpler, declared)) < len(changes):
                    return findings(sample, simpler, declared, mismatched)
            (its_one_change,) = named_changes(conversion, other_fit, without)
            options.append(its_one_change)
        found.append(_finding(sample, choices, options, sure, caveat))
    return choices, found


def _alternatives(
    sample: Sample, choices: Choices, without: Choices, rows: Array, of_scales: bool, skipped: frozenset[str]
) -> list[Choices]:
    """Return the other sets of choices that explain a converter's results as well as the fit, `choices`.

    `without` is the fit with one finding undone, and each alternative makes a single other change to it.
    `rows` marks the rows that need the finding, and `of_scales` says that it is their scales that need it.
    Changes to the `skipped` keys are not tried, and nor are those whose value is a real number, such as a
    threshold, which could imitate too much. Keys about NaN and Inf are tried only if all those rows hold one.
    """
    changes = list(listed_changes(sample.conversion, of_scales))
    if not sample.has_specials[rows].all():
        changes = [change for change in changes if not _SPECIALS_KEYS.issuperset(change)]
    excerpt = sample.take(sample.pick(rows))
    changes += fixed_byte_changes(excerpt, without) if of_scales else ()
    candidates = [
        applied(without, change)
        for change in changes
        if skipped.isdisjoint(change) and not any(isinstance(value, float) for value in change.values())
        # The change must alter `without`, must not make a misleading finding, and must not be the fit's own.
        if is_worth_trying(sample, without, change) and not holds(choices, change)
    ]
    if of_scales:  # Scales are much quicker to check than elements.
        candidates = [candidate for candidate in candidates if not excerpt.wrong_scales(candidate).any()]

    def name_of_change(candidate: Choices) -> str | None:
        """Return the identifier of the one fault that turns `without` into the candidate, or else None."""
        named = named_changes(sample.conversion, candidate, without)
        return named[0].name if len(named) == 1 else None

    is_as_good = AsGoodAs(fit=choices, results=sample, telling=rows)
    return alternatives(is_as_good, candidates, identify=name_of_change)


def _certainty(sample: Sample, choices: Choices, without: Choices, keys: Sequence[str]) -> tuple[bool, str]:
    """Return whether a finding is sure although the fit leaves results unexplained, and a caveat for it.

    `choices` is the fit, `without` is the fit with the finding undone, and `keys` are the finding's keys. It
    is sure if the fit gives every result that it changes, and if those far outnumber the unexplained results
    of the same aspect. A key that is easily overfitted, such as a threshold, needs a wider margin.

    Two kinds of result are set aside first: an encoder's blocks with NaN or Inf, and any group, such as those
    under one scale byte, that is mostly unexplained even where the finding changes nothing. If a sure finding
    has exceptions among either kind, the caveat says that it has, and otherwise the caveat is empty.
    """
    # The masks here have a row for each block, with a column for each element and a last one for the scale.
    misses, misses_without = sample.misses(choices), sample.misses(without)
    unexplained = np.column_stack([misses.elements, misses.scales])
    wrong_without = np.column_stack([misses_without.elements, misses_without.scales])
    chosen = sample.chosen_bytes(choices)
    changed_elements = sample.predicted_codes(choices) != sample.predicted_codes(without)
    changed = np.column_stack([changed_elements, chosen != sample.chosen_bytes(without)])
    changed &= unexplained | wrong_without  # This leaves out the results that are not judged.
    has_exceptions = (changed & unexplained).any()
    if sample.encodes and changed[~sample.has_specials].any():
        changed[sample.has_specials] = False  # Encoders often leave a block with NaN or Inf to chance.

    # Blocks are grouped in three ways: by the fit's byte, by the actual byte, and by whether those differ.
    # Each group of blocks makes two groups of results, one of its elements and one of its scales.
    is_scale = np.arange(changed.shape[1]) == sample.conversion.lanes
    groupings = (2 * group[:, None] + is_scale for group in (chosen, sample.scales, misses.scales))
    spoiled = spoiled_groups(changed.ravel(), unexplained.ravel(), (groups.ravel() for groups in groupings))
    judged = ~spoiled.reshape(changed.shape)
    changed, unexplained = changed & judged, unexplained & judged
    is_easily_overfitted = any(
        undotted_key(key) in _EASILY_OVERFITTED or isinstance(value_of(choices, key), float) for key in keys
    )
    same_aspect = Aspects(sample, choices).most_like(changed)
    sure = is_sure(changed, unexplained, related=same_aspect, is_number=is_easily_overfitted)
    return sure, " (except in blocks that an unknown fault spoils)" if sure and has_exceptions else ""


def _finding(
    sample: Sample, choices: Choices, options: Sequence[NamedChange], sure: bool, caveat: str
) -> Finding:
    """Return one finding for a change in the fit, `options[0]`, and its alternatives, the other options.

    Their identifiers and descriptions are put in the fixed order of the known faults, so that the report does
    not depend on which one the search met first. `caveat` is added to each description.
    """
    places = {named.name: place for place, named in enumerate(known_names(sample.conversion))}
    ordered = sorted(options, key=lambda option: places.get(option.name, len(places)))
    names = dict.fromkeys(name for option in ordered for name in (option.name, *option.synonyms))
    descriptions = tuple(_description(sample, choices, option) + caveat for option in ordered)
    return Finding(keys=options[0].keys, names=tuple(names), descriptions=descriptions, is_sure=sure)


def _description(sample: Sample, choices: Choices, change: NamedChange) -> str:
    """Return the words for one change in the fit, `choices`.

    They are the change's own description, unless it sets a threshold that the results only place between two
    numbers. The words then give those two numbers.
    """
    for prefix, key, words in (
        ("step-at-", "scale_rule", "a scale that steps up where the maximum's significand reaches a number"),
        ("tie-window-", "tie_window", "anything near a tie taken for a tie, up to a distance"),
    ):
        if change.name.startswith(prefix) and (bracket := brackets(sample, choices).get(key)):
            return f"{words} between {bracket[0]:.9g} and {bracket[1]:.9g}"
    return change.description
