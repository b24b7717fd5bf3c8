"""Refuses to give a model a tensor without a scale or other factor that is stored beside it."""

from collections.abc import Mapping, Sequence

from tosa_mx.formats import F8E8M0FNU, BlockFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, Element, OpaqueType
from tosa_mx.support.diagnostics import some_of
from tosa_mx.tensor_files.elements import known_format
from tosa_mx.tensor_files.fitting import Wanted, array_names
from tosa_mx.tensor_files.scales import bears_on_values, is_surely_a_factor
from tosa_mx.tensor_files.stored import VOID, Stored, is_narrow


def is_decoded(array: Stored, element: Element) -> bool:
    """Return whether reading the array as `element` would turn its quantised values into another type."""
    format = known_format(array)
    return (is_narrow(format) or isinstance(format, OpaqueType)) and format not in (
        VOID,
        value_format(element),
    )


def arrays_taken(arrays: Mapping[str, Stored], wanted: Sequence[Wanted]) -> dict[str, Element]:
    """Return the name of each array that an input uses, with that input's element type."""
    return {name: item.type.element for item in wanted for name in array_names(arrays, item)}


def require_scales_used(
    arrays: Mapping[str, Stored],
    companions: Mapping[str, Sequence[str]],
    wanted: Sequence[Wanted],
    taken: Mapping[str, Element],
) -> None:
    """Refuse an input if an array that scales it, or may do so, would be left out."""
    for item in wanted:
        name = array_names(arrays, item)[0]
        its = [each for each in companions.get(name, ()) if bears_on_values(each, name)]
        place, unused = arrays[name].place, _left_out(arrays, name, its, item, taken)
        if factors := [each for each in unused if is_surely_a_factor(each, name)]:
            raise place.error(
                f"has scales that no input takes, {some_of(factors)}; add an input of that name to the "
                "model, or leave that array out if the model does not need it"
            )
        if unused:
            raise place.error(
                f"would be read without {some_of(unused)}, which may scale it; if the model does not need "
                "that, leave it out (`tosa-mx convert FILE -o COPY --exclude NAME` copies a file without it)"
            )


def _left_out(
    arrays: Mapping[str, Stored],
    name: str,
    companions: Sequence[str],
    item: Wanted,
    taken: Mapping[str, Element],
) -> list[str]:
    """Return the companions that no input uses, and without which this input may have the wrong values."""
    used = {each: taken[each] for each in companions if each in taken}
    if item.scales_come_apart and name + SCALE_SUFFIX in companions:
        used[name + SCALE_SUFFIX] = F8E8M0FNU
    unused = [each for each in companions if each not in used]
    if isinstance(item.type.element, BlockFormat) or F8E8M0FNU in used.values():
        # It has its block scales, so any more of those are another tensor's.
        return [each for each in unused if each not in arrays or known_format(arrays[each]) is not F8E8M0FNU]
    # A model that takes the codes unchanged is responsible for scaling them.
    return unused if is_decoded(arrays[name], item.type.element) else []
