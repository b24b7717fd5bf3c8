"""Describes what a unit is meant to do, and computes the results that follow from that."""

from tosa_mx.designs.blocks import (
    E8M0,
    LANE_COUNT,
    LANES,
    block_count,
    count,
    lane_words,
    scale_words,
    spread,
)
from tosa_mx.designs.codes import codes_of, every_value, smallest_normal, tensor_of, values_of
from tosa_mx.designs.comparison import differences, lane_values, scale_values, violations
from tosa_mx.designs.conversions import (
    CastKind,
    Conversion,
    Shape,
    Side,
    conversion_between,
    conversions,
    short_name,
)
from tosa_mx.designs.document import assignment, covers
from tosa_mx.designs.emulation import Emulator
from tosa_mx.designs.globs import matches
from tosa_mx.designs.keys import Changes, Key, Name, Stage, keys_in
from tosa_mx.designs.presets import PRESETS
from tosa_mx.designs.record import (
    Design,
    accumulators_of,
    annotated,
    choices_of,
    relevant_part,
    unused_choices,
    with_table,
)
from tosa_mx.numerics import unequal_codes
