"""Models for the tests of lowering, and the three implementations that run the lowered ones."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np

import tosa_mx
from support import oracle
from support.arm_model import run_on_arm, tensor_type
from support.outside import library
from tosa_mx.designs import conversions
from tosa_mx.designs.converter import TOSA
from tosa_mx.tensor_files.stored import TYPE_PREFIX
from tosa_mx.text import write_text
from tosa_mx.vectors.stimulus import stimuli

FORMATS = ("f8E4M3FN", "f8E5M2", "f6E3M2FN", "f6E2M3FN", "f4E2M1FN", "mxint8")
RULES = ("tosa", "tosa-legacy", "floor", "ceil", "rceil", "even")
PLAIN_TYPES = ("f32", "f16", "bf16", "f8E4M3FN", "f8E5M2")
STRICT_1_0 = (
    "--tosa-attach-target=specification_version=1.0 profiles=pro_fp,pro_int "
    "extensions=bf16,fp8e4m3,fp8e5m2,controlflow,variable",
    "--tosa-validate=strict-op-spec-alignment",
)


def function(arguments, lines, results, name="main"):
    """Return the text of a function. `arguments` and `results` map the names of values to their types."""
    declared = ", ".join(f"%{each}: {type_}" for each, type_ in arguments.items())
    names, types = ", ".join(f"%{each}" for each in results), ", ".join(results.values())
    return "\n".join(
        [f"func.func @{name}({declared}) -> ({types}) {{", *lines, f"return {names} : {types}", "}"]
    )


def chains_of_casts(chains):
    """Return a model with an input and an output for each `(shape, type name, type name, ...)`."""
    arguments, lines, results = {}, [], {}
    for index, (shape, *names) in enumerate(chains):
        types = [tensor_type(shape, name) for name in names]
        arguments[f"v{index}_0"] = types[0]
        for step in range(1, len(types)):
            lines.append(
                f"%v{index}_{step} = tosa.cast %v{index}_{step - 1} : ({types[step - 1]}) -> {types[step]}"
            )
        results[f"v{index}_{len(types) - 1}"] = types[-1]
    return tosa_mx.parse(function(arguments, lines, results))


def vector_blocks(source, result, rule="tosa", count=None):
    """Return the operands of a cast's vectors, a block to a row: the data, and any scales.

    With `count`, return that many blocks, evenly spaced.
    """
    name = "-to-".join(each.replace("mx:mx", "mx").replace(":", "") for each in (source, result))
    conversion = conversions()[name]
    operands = [each.operand(conversion, 0) for each in stimuli(conversion, replace(TOSA, scale_rule=rule))]
    planes = [np.concatenate([each.data.reshape(-1, 32) for each in operands])]
    if source.startswith("mx:"):
        planes.append(np.concatenate([each.scales.reshape(-1, 1) for each in operands]))
    rows = slice(None) if count is None else np.linspace(0, len(planes[0]) - 1, count).astype(int)
    return [plane[rows] for plane in planes]


def planes_of(results):
    """Return the arrays in the results of `run`, with a block-scaled one as its codes and its scales."""
    planes = []
    for result in results.values():
        planes += [result.values, result.scales] if isinstance(result, tosa_mx.BlockScaled) else [result]
    return [bits_of(each) for each in planes]


def bits_of(array):
    return np.asarray(array).view(f"u{array.itemsize}")


def as_inputs(model, planes):
    """Return arrays of bits in the dtypes that the inputs of a lowered model have, where numpy has those."""
    dtypes = {"i8": np.int8, "f16": np.float16, "f32": np.float32}
    return [
        each.view(dtypes.get(port.type, each.dtype)) for each, port in zip(planes, model.inputs, strict=True)
    ]


def in_run(model, planes, **options):
    """Run a model on bits, and return bits. A block-scaled tensor is two arrays."""
    remaining, inputs = iter(planes), {}
    for port in model.inputs:
        if "block_scaled" in port.type:
            inputs |= {port.name: next(remaining), f"{port.name}_scale": next(remaining)}
            inputs[TYPE_PREFIX + port.name] = f"tensor<{'x'.join(map(str, port.shape))}x{port.type}>"
        else:
            inputs[port.name] = next(remaining).view(_dtype(port.type))
    return planes_of(tosa_mx.run(model, inputs, **options))


def in_arm(model, arrays):
    inputs = [(port.type, array) for port, array in zip(model.inputs, as_inputs(model, arrays), strict=True)]
    unnamed = [
        replace(each, inputs=_unnamed(each.inputs), outputs=_unnamed(each.outputs))
        for each in model.functions
    ]
    text = write_text(replace(model, functions=tuple(unnamed)))
    return [bits_of(each) for each in run_on_arm(text, inputs, [port.type for port in model.outputs])]


def in_iree(model, arrays):
    compiler, runtime = library("iree.compiler"), library("iree.runtime")
    with tempfile.TemporaryDirectory() as folder:
        tosa_mx.save(model, path := Path(folder, "model.mlir"), generic=True)
        flags = ["--iree-llvmcpu-target-cpu=host"]
        binary = compiler.compile_file(
            str(path), input_type="tosa", target_backends=["llvm-cpu"], extra_args=flags
        )
    results = runtime.load_vm_flatbuffer(binary, driver="local-sync").main(*as_inputs(model, arrays))
    return [bits_of(each.to_host()) for each in (results if len(model.outputs) > 1 else [results])]


def _unnamed(ports):
    return tuple(replace(port, annotations={}) for port in ports)


def _dtype(name):
    narrow = {
        "bf16": ml_dtypes.bfloat16,
        "f8E4M3FN": ml_dtypes.float8_e4m3fn,
        "f8E5M2": ml_dtypes.float8_e5m2,
    }
    native = {"i1": bool, "i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8", "f16": "f2", "f32": "f4"}
    return (narrow | native).get(name, "u1")


def numbers_in(bits, name):
    with np.errstate(invalid="ignore"):
        return bits_of(bits).view(_dtype(name)).astype(np.float64)


def without_nan_signs(bits, name):
    """Return the bits of floats, with every NaN made the same positive one."""
    nan = oracle.code_of(name, False, math.nan)
    return np.where(np.isnan(numbers_in(bits, name)), nan, bits_of(bits)).astype(f"u{bits.itemsize}")
