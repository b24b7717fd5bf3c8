"""Finds the scales of a file's tensors, which are stored as arrays of their own.

`layouts` finds the arrays that are an MX tensor, `signs` those that are scaled in some other way, and
`schemes` says which way. `pairing` gives the verdict of all three. `names` reads what an array's name says.
"""

from tosa_mx.tensor_files.scales.layouts import Pair, is_ours
from tosa_mx.tensor_files.scales.names import bears_on_values, is_named_like_scales, is_surely_a_factor
from tosa_mx.tensor_files.scales.pairing import ASK_FOR_TYPE, Pairing, keys_of_scales, pair_arrays
from tosa_mx.tensor_files.scales.signs import find_companions
from tosa_mx.tensor_files.scales.strays import could_scale_any_weight
