"""A converter written as hardware is, on integers, with bugs to switch on.

It shares no arithmetic with the package, and most of its bugs are not in the catalogue of fault models.
A bug is a name and a number, such as ("sticky input bit", 3).
"""

import numpy as np

from tosa_mx.formats import BOOL, MXINT8, FloatFormat

TOP = 40  # where a normalised significand has its leading one


def bit_length(integers):
    return np.frexp(integers.astype(np.float64))[1].astype(np.int64)


def unpack(codes, format, bug=(None, 0)):
    """Sign, significand, exponent of the leading one, and whether it is infinite and NaN."""
    never = np.zeros(codes.shape, bool)
    if isinstance(format, FloatFormat):
        sign, magnitude = codes >> format.bits - 1 & 1, codes & (1 << format.bits - 1) - 1
        field, fraction = magnitude >> format.fraction_bits, magnitude & (1 << format.fraction_bits) - 1
        significand = fraction | (field > 0) << format.fraction_bits
        unit = np.maximum(field, int(bug[0] != "subnormal exponent")) - format.bias - format.fraction_bits
        infinite = (magnitude == format.largest_code + 1) & format.has_infinity
        nan = (magnitude > format.largest_code) & ~infinite
        if bug[0] == "flush input":
            significand = significand * (field > 0)
        if bug[0] == "payload bit unseen":
            lone = nan & (fraction == 1 << bug[1])
            nan, infinite = nan & ~lone, infinite | lone
    else:
        sign = codes >> format.bits - 1 & format.signed
        significand, unit = np.abs(codes - (sign << format.bits)), -format.fraction_bits
        infinite = nan = never
    length = bit_length(significand)
    return sign, significand, np.where(length > 0, length - 1 + unit, -1000), infinite, nan


def round_to_units(sign, significand, exponent, unit, bug):
    """The magnitude, in units of 2^unit."""
    name, number = bug
    normalising = TOP + 1 - bit_length(significand)
    wide, shift = significand << normalising, TOP + unit - exponent
    if name == "shift wraps":
        shift = np.where(significand > 0, TOP - 12 + (shift - TOP + 12) % number, shift)
    shift = shift.clip(1, TOP + 2)
    kept, guard, below = wide >> shift, wide >> shift - 1 & 1, wide & (1 << shift - 1) - 1
    if name == "sticky input bit":
        below &= ~(1 << number + normalising)
    if name == "sticky place":
        below &= ~(1 << shift - 1 >> number + 1)
    sticky, odd = below > 0, kept & 1
    choices = {"ties away": guard, "ties down": guard & sticky, "truncates": 0, "no sticky": guard & odd}
    return kept + choices.get(name, guard & (sticky | odd))


def pack(sign, significand, exponent, infinite, nan, format, bug, saturate=False):
    if format is BOOL:
        return ((significand > 0) | infinite | nan).astype(np.int64)
    if not isinstance(format, FloatFormat):
        units = round_to_units(sign, significand, exponent.clip(None, 35), -format.fraction_bits, bug)
        return (np.where(infinite, 1 << 40, units) * (1 - 2 * sign)).clip(format.minimum, format.maximum)
    binade = np.maximum(exponent, format.min_exponent)
    units = round_to_units(sign, significand, exponent, binade - format.fraction_bits, bug)
    if bug[0] == "carry lost":
        units = np.where(units == 2 << format.fraction_bits, units >> 1, units)
    code = (binade - format.min_exponent << format.fraction_bits) + units
    if bug[0] == "flush output":
        code = code * (code >> format.fraction_bits > 0)
    limit = format.largest_code + (not saturate and bug[0] != "saturates")
    code = np.where(infinite, format.largest_code + 1, np.minimum(code, limit))
    if bug[0] == "zero unsigned":
        sign = sign * (code > 0)
    return np.where(nan, format.nan_code or 0, code) | sign << format.bits - 1


def tree_maximum(magnitudes, bug):
    while magnitudes.shape[1] > 1:
        left, right = magnitudes[:, ::2], magnitudes[:, 1::2]
        mask = ~(1 << bug[1]) if bug[0] == "comparator bit" else -1
        magnitudes = np.where(left & mask >= right & mask, left, right)
    return magnitudes[:, 0]


def choose_scales(codes, source, value, bug):
    name, number = bug
    maxima = tree_maximum(codes & (1 << source.bits - 1) - 1, bug)
    if name == "maximum bit low":
        maxima = maxima & ~(1 << number)
    _, significand, exponent, infinite, nan = unpack(maxima, source, bug)
    top_exponent = 0 if value is MXINT8 else value.max_exponent
    # The threshold's significand is the largest value's, and then a one.
    steps = int(value.largest * 2.0 ** (value.fraction_bits - top_exponent))
    threshold = 2 * steps + 1 << TOP - value.fraction_bits - 1
    wide = significand << TOP + 1 - bit_length(significand)
    stays_on_threshold = (steps % 2 == 0) != (name == "threshold side")
    over = wide > threshold if stays_on_threshold else wide >= threshold
    scales = (exponent - top_exponent + over * (name != "floor rule") + 127).clip(0, 254)
    poisoned = infinite * (name != "infinity missed") | nan * (name != "NaN missed")
    if name == "NaN flag lingers":
        poisoned = poisoned | np.roll(poisoned, 1)
    if name == "zero block keeps scale":
        scales = np.where(maxima == 0, np.roll(scales, 1), scales)
    if name == "scale lingers after NaN":
        scales = np.where(np.roll(poisoned, 1), 254, scales)
    if name == "scale falls slowly":
        scales = np.where(np.roll(scales, 1) - scales == number, scales + 1, scales)
    return np.where(poisoned, 255, scales)


def convert(conversion, codes, scales=None, bug=(None, 0)):
    """int64 codes in rows, and a scale for each row or None; the same for the result."""
    source, result = conversion.source, conversion.result
    name, number = bug
    sign, significand, exponent, infinite, nan = unpack(codes, source, bug)
    if conversion.unsigned:
        sign, significand, exponent = sign * 0, codes, np.where(codes > 0, bit_length(codes) - 1, -1000)
    new_scales = None
    if conversion.has_scales("result"):
        new_scales = choose_scales(codes, source, result, bug)
        exponent = exponent - new_scales[:, None] + 127
    elif scales is not None:
        poisoned = scales == 255
        if name == "NaN flag lingers":
            poisoned = poisoned | np.roll(poisoned, 1)
        nan = nan | poisoned[:, None] * (name != "NaN missed")
        exponent = exponent + scales[:, None] - 127
        if name == "exponent wraps":
            exponent = np.where(significand > 0, (exponent + number // 2) % number - number // 2, exponent)
    results = pack(sign, significand, exponent, infinite, nan, result, bug, saturate=new_scales is not None)
    if name in ("output bit low", "output bit high"):
        results = results & ~(1 << number) | (name == "output bit high") << number
    return results & (1 << result.bits) - 1, new_scales


def bugs(conversion):
    source, result = conversion.source, conversion.result
    names = ["ties away", "ties down", "truncates", "no sticky", "carry lost", "zero unsigned", "saturates"]
    names += ["flush input", "flush output", "subnormal exponent"]
    digits = source.fraction_bits + 1 if isinstance(source, FloatFormat) else source.bits
    numbered = {
        "sticky input bit": range(digits),
        "sticky place": range(digits),
        "shift wraps": (32, 64, 128),
        "payload bit unseen": range(digits - 1),
        "output bit low": range(result.bits),
        "output bit high": range(result.bits),
    }
    if conversion.has_scales("result"):
        names += ["threshold side", "floor rule", "infinity missed", "NaN missed", "NaN flag lingers"]
        names += ["zero block keeps scale", "scale lingers after NaN"]
        numbered |= {"comparator bit": range(source.bits - 1), "maximum bit low": range(source.bits - 1)}
        numbered |= {"scale falls slowly": (1, 2)}
    if conversion.has_scales("operand"):
        names += ["NaN missed", "NaN flag lingers"]
        numbered |= {"exponent wraps": (32, 64, 128, 256)}
    return [(name, 0) for name in names] + [(name, n) for name, numbers in numbered.items() for n in numbers]
