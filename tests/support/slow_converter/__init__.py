"""A second implementation of every key in docs/designs.md, which is slow and plain, in exact fractions.

It shares no code with the package, and works on one element at a time. Types are names, as in
`support.oracle`, and choices are a dictionary with the keys and values of a design file.
"""

from support.slow_converter.casts import decode, encode, nvvm, plain

__all__ = ["decode", "encode", "nvvm", "plain"]
