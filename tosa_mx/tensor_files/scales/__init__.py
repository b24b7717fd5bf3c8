"""Finds the scales of a file's tensors, which are stored as arrays of their own.

`layouts` finds the pairs of arrays that form an MX tensor. `signs` and `strays` find the *companions* of any
other quantised array, which are the arrays that may be its scales, zero points or code books. That array is
their *owner*. `schemes` names the scheme that they belong to, `names` interprets an array's name, and
`pairing` combines all of these.
"""

from tosa_mx.tensor_files.scales.layouts import Pair, is_ours
from tosa_mx.tensor_files.scales.names import bears_on_values, is_named_like_scales, is_surely_a_factor
from tosa_mx.tensor_files.scales.pairing import ASK_FOR_TYPE, Pairing, keys_of_scales, pair_arrays
from tosa_mx.tensor_files.scales.signs import find_companions
from tosa_mx.tensor_files.scales.strays import could_scale_any_weight
