"""The choices that a converter can make, and the results that follow from them."""

from tosa_mx.designs.converter.casting import convert, decoded, element_codes, lane_sources
from tosa_mx.designs.converter.choices import KEYS, TOSA, Choices
from tosa_mx.designs.converter.elements import largest_element, read, write
from tosa_mx.designs.converter.freedom import deviations, leaves_open
from tosa_mx.designs.converter.narrowings import NARROWINGS
from tosa_mx.designs.converter.scales import (
    BYTE_VALUES,
    Scales,
    block_maxima,
    choose_scales,
    divisors,
    from_neighbours,
    limit,
    scaled,
    unclamped_bytes,
)
from tosa_mx.designs.keys import Changes
from tosa_mx.designs.values import BYTE_MEANINGS, meaning_text
