"""The processor's floating-point mode, which any library in the process may have changed."""

import numpy as np

from tosa_mx.errors import UnsupportedError

_SUBNORMAL = np.array([2.0**-149])
_TIES = np.array([0.5, 1.5])


def keeps_subnormals() -> bool:
    """False under flush-to-zero or denormals-are-zero. Our results are the same either way."""
    with np.errstate(under="ignore"):
        return bool(_SUBNORMAL.astype(np.float32).astype(np.float64)[0])


def require_round_to_nearest() -> None:
    if np.rint(_TIES).tolist() != [0, 2]:
        raise UnsupportedError(
            "something in this process has changed the floating-point rounding mode; "
            "restore round-to-nearest (fesetround) before casting"
        )
