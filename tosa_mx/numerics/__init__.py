"""Rounding, the scale rules and the casts, on arrays of codes."""

from tosa_mx.numerics.api import (
    BlockScaled,
    as_array,
    block_format,
    block_tensor,
    float_tensor,
    format_of,
    from_block_scaled,
    output_format,
    to_block_scaled,
    to_user,
)
from tosa_mx.numerics.block_rows import as_rows
from tosa_mx.numerics.blocks import product_table
from tosa_mx.numerics.casts import (
    cast,
    greatest,
    holds_nan,
    is_all_zeros,
    low_bits,
    narrow_values,
    real_values,
    require_whole_blocks,
    round_results,
)
from tosa_mx.numerics.chunks import CHUNK_ELEMENTS, map_elements, slices
from tosa_mx.numerics.constants import constant_of, tensor_of
from tosa_mx.numerics.equality import unequal_codes, unequal_elements
from tosa_mx.numerics.float_mode import keeps_subnormals, require_round_to_nearest
from tosa_mx.numerics.kernel import (
    chosen_kernel,
    describe_kernel,
    format_fields,
    matrix_products,
    paired_products,
    rule_fields,
    thread_count,
)
from tosa_mx.numerics.rounding import code_dtype, decode, decode_f32, encode, is_real, to_float64
from tosa_mx.numerics.rounding_modes import DIRECTED, ROUNDINGS, Rounding, round_to
from tosa_mx.numerics.scale_rules import NAN_SCALE, SCALE_RULES, Limit, limit_of, scale_bytes
from tosa_mx.numerics.sums import add_to_odd, digits, exact_sum
from tosa_mx.numerics.tensor import Array, Tensor
from tosa_mx.numerics.ulps import exponent_of, flushed, normal_min, power_of_two, spacing
