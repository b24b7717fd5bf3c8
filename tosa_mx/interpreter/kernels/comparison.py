"""Comparisons. All are false on NaN, as numpy's are."""

import numpy as np

from tosa_mx.interpreter.step import elementwise_kernels

elementwise_kernels(
    narrow=True,
    equal=np.equal,
    greater=np.greater,
    greater_equal=np.greater_equal,
)
