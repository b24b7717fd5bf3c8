"""Finds the packages, and builds the optional compiled kernel. Everything else is in pyproject.toml."""

import sys
import sysconfig

from setuptools import Extension, find_packages, setup

# One wheel serves every Python from 3.11 on, except the free-threaded ones, which have no stable ABI.
stable_abi = not sysconfig.get_config_var("Py_GIL_DISABLED")

kernel = Extension(
    "tosa_mx.numerics._kernel",
    ["tosa_mx/numerics/_kernel.c"],
    depends=[f"tosa_mx/numerics/{name}.h" for name in ("block_casts", "dot_products", "plain_casts")],
    # Loops that choose between floats are vectorised only if no operation is taken to trap.
    extra_compile_args=["/std:c11"] if sys.platform == "win32" else ["-O3", "-fno-trapping-math"],
    libraries=[] if sys.platform == "win32" else ["m"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")] if stable_abi else [],
    py_limited_api=stable_abi,
    optional=True,  # without a compiler the install succeeds, and numpy does the work
)

setup(
    packages=[*find_packages(include=["tosa_mx*"]), "tosa_mx.grammar", "tosa_mx.specs"],
    ext_modules=[kernel],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if stable_abi else {},
)
