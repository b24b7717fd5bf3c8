"""The numbers of a fit that the results only bracket."""

from tosa_mx.designs.converter import Choices
from tosa_mx.diagnosis.casts.element_measures import window_bracket
from tosa_mx.diagnosis.casts.sample import Sample
from tosa_mx.diagnosis.casts.scale_measures import step_bracket
from tosa_mx.diagnosis.fits import Bracket


def brackets(sample: Sample, choices: Choices) -> dict[str, Bracket]:
    """Return, by key, the range of each fitted threshold that a converter's results do not give exactly.

    There are two such thresholds: the significand at which an encoder's scale steps up (`scale_rule`), and
    the distance from a tie within which values are rounded as ties (`tie_window`).
    """
    found = {
        "scale_rule": step_bracket(sample, choices) if sample.encodes else None,
        "tie_window": window_bracket(sample, choices) if choices.tie_window else None,
    }
    return {key: bracket for key, bracket in found.items() if bracket}


def bracket_words(key: str, bracket: Bracket) -> str:
    """Return a clause that says in which range a measured `scale_rule` or `tie_window` must lie."""
    low, high = bracket
    if key == "scale_rule":
        return f"the scale steps at a significand above {low:.9g}, and not above {high:.9g}"
    return f"the window around a tie is at least {low:.9g}, and less than {high:.9g}"
