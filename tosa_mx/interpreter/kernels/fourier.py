"""Fourier transforms of [N, H, W] images."""

import numpy as np

from tosa_mx.interpreter.step import Step, kernel
from tosa_mx.numerics import Array, Tensor, real_values


@kernel
def fft2d(step: Step, input_real: Tensor, input_imag: Tensor, *, inverse: bool) -> tuple[Array, Array]:
    signal = real_values(input_real).astype(np.complex128)
    signal.imag = real_values(input_imag)
    spectrum = np.fft.ifft2(signal, norm="forward") if inverse else np.fft.fft2(signal)
    return _parts(spectrum, signal)


@kernel
def rfft2d(step: Step, input_real: Tensor) -> tuple[Array, Array]:
    signal = real_values(input_real)
    real, imaginary = _parts(np.fft.rfft2(signal), signal)
    _, height, width = signal.shape
    # in these outputs, every term of the sum is zero
    imaginary[:, :: max(height // 2, 1), :: max(width // 2, 1)] = 0
    return real, imaginary


def _parts(spectrum: Array, signal: Array) -> tuple[Array, Array]:
    """Return the real and imaginary parts, which are all NaN for an image that holds an Inf or a NaN.

    Every output depends on every input, even though a fast transform skips multiplications by zero.
    """
    spectrum[~np.isfinite(signal).all(axis=(1, 2))] = complex(np.nan, np.nan)
    return spectrum.real, spectrum.imag
