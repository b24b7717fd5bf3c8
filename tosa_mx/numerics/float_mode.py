"""The processor's floating-point mode, which any library in the process may have changed."""

import sys

from tosa_mx.support.errors import UnsupportedError

_SMALLEST_NORMAL = sys.float_info.min
_LAST_PLACE = sys.float_info.epsilon


def keeps_subnormals() -> bool:
    """Return False if flush-to-zero or denormals-are-zero is on. Our results are the same either way."""
    return _SMALLEST_NORMAL / 2 != 0  # one setting governs both f32 and float64


def require_round_to_nearest() -> None:
    if 1.0 + _LAST_PLACE * 0.25 != 1.0 or 1.0 + _LAST_PLACE * 0.75 == 1.0:
        raise UnsupportedError(
            "something in this process has changed the floating-point rounding mode; "
            "restore round-to-nearest (fesetround) before casting"
        )
