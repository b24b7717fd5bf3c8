"""The processor's floating-point mode, which any library in the process may have changed."""

import sys

import numpy as np

from tosa_mx.support.errors import UnsupportedError

_SUBNORMAL = np.array([2.0**-149])
_LAST_PLACE = sys.float_info.epsilon


def keeps_subnormals() -> bool:
    """Return False if flush-to-zero or denormals-are-zero is on. Our results are the same either way."""
    with np.errstate(under="ignore"):
        return bool(_SUBNORMAL.astype(np.float32).astype(np.float64)[0])


def require_round_to_nearest() -> None:
    if (1 + _LAST_PLACE / 4, 1 + _LAST_PLACE * 3 / 4) != (1, 1 + _LAST_PLACE):
        raise UnsupportedError(
            "something in this process has changed the floating-point rounding mode; "
            "restore round-to-nearest (fesetround) before casting"
        )
