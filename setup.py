"""Builds the optional compiled kernel. Everything else is in pyproject.toml."""

import sys

from setuptools import Extension, setup

kernel = Extension(
    "tosa_mx.numerics._kernel",
    ["tosa_mx/numerics/_kernel.c"],
    extra_compile_args=["/std:c11"] if sys.platform == "win32" else ["-O3"],
    py_limited_api=True,
    optional=True,  # without a compiler the install succeeds, and numpy does the casts
)

setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
