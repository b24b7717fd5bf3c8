"""What departures are called, in JSON and in a sentence.

This is a vocabulary, not the search: a departure that it does not list is still found, and is worded from
its key and value.
"""

from functools import cache

from tosa_mx.designs import Conversion
from tosa_mx.designs.converter import Changes
from tosa_mx.diagnosis.casts.element_names import element_departures
from tosa_mx.diagnosis.casts.named import Named
from tosa_mx.diagnosis.casts.scale_names import scale_departures
from tosa_mx.diagnosis.casts.settings import choice_key, keys_of


@cache
def named_departures(conversion: Conversion) -> tuple[Named, ...]:
    """Those that the conversion can have."""
    keys = keys_of(conversion)

    def can_be(variant: Changes) -> bool:
        return keys.issuperset(map(choice_key, variant))

    listed = *scale_departures(conversion), *element_departures(conversion)
    fitting = (each._replace(variants=tuple(filter(can_be, each.variants))) for each in listed)
    return tuple(each for each in fitting if each.variants)
