"""Run MLIR text on Arm's reference model. It shares no code with the package.

Arrays are as in our npz files: native dtypes where numpy has them, else one code to an entry.
A block-scaled tensor is a pair, `(values, scales)`.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

from support.outside import arm

_DESCRIPTIONS = {"bf16": "<V2", "f8E4M3FN": "<V1", "f8E8M0FNU": "<V1"}
_PACKED_BITS = {"f4E2M1FN": 4, "f6E2M3FN": 6, "f6E3M2FN": 6}


def element_type(name):
    """MLIR's spelling of one of our names: a format, or `mx:` and a format for its block-scaled type."""
    value = name.removeprefix("mx:").replace("mxint8", "!tosa.mxint8")
    return f"!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{value}>" if name.startswith("mx:") else value


def tensor_type(shape, name):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element_type(name)}>"


def run_on_arm(text, inputs, output_types):
    """The outputs of `@main`, given `(type name, array)` for each input and a type name for each output."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.mlir").write_text(text)
        _succeed("tosa-translate", "--serialize", "model.mlir", "-o", "model.tosa", cwd=folder)
        description = {
            "tosa_file": "model.tosa",
            "ifm_name": [f"TosaInput_{index}" for index in range(len(inputs))],
            "ifm_file": [_write(folder, index, *given) for index, given in enumerate(inputs)],
            "ofm_name": [f"TosaOutput_{index}" for index in range(len(output_types))],
            "ofm_file": [f"out{index}.npy" for index in range(len(output_types))],
        }
        (folder / "desc.json").write_text(json.dumps(description))
        _succeed("tosa_reference_model", "--test_desc", folder / "desc.json", "--tosa_level=NONE", cwd=folder)
        return [_read(folder, index, type_) for index, type_ in enumerate(output_types)]


def cast_on_arm(casts, attributes=""):
    """The result of each `(source type name, array, result type name)`, all from one model."""
    arguments, lines, results = [], [], []
    for index, (source, data, to) in enumerate(casts):
        shape = (data[0] if source.startswith("mx:") else data).shape
        given, result = tensor_type(shape, source), tensor_type(shape, to)
        arguments.append(f"%in{index}: {given}")
        lines.append(f'%out{index} = "tosa.cast"(%in{index}) {attributes} : ({given}) -> {result}')
        results.append(result)
    lines.append(f"return {', '.join(f'%out{index}' for index in range(len(casts)))} : {', '.join(results)}")
    text = "\n".join([f"func.func @main({', '.join(arguments)}) -> ({', '.join(results)}) {{", *lines, "}"])
    return run_on_arm(text, [cast[:2] for cast in casts], [cast[2] for cast in casts])


def _succeed(tool, *arguments, cwd):
    done = arm(tool, *arguments, cwd=cwd)
    assert done.returncode == 0, f"{tool} failed:\n{done.stdout[-1000:]}\n{done.stderr[-2000:]}"


def _files(stem, type_):
    return [f"{stem}.npy", f"{stem}_scale.npy"] if type_.startswith("mx:") else [f"{stem}.npy"]


def _write(folder, index, type_, data):
    files = _files(f"in{index}", type_)
    arrays = data if type_.startswith("mx:") else [data]
    for file, array, name in zip(files, arrays, [type_.removeprefix("mx:"), "f8E8M0FNU"], strict=False):
        if name in _PACKED_BITS:
            bits = np.unpackbits(array[..., None], axis=-1, count=_PACKED_BITS[name], bitorder="little")
            array = np.packbits(bits.reshape(*array.shape[:-1], -1), axis=-1, bitorder="little")
        header = {
            "descr": _DESCRIPTIONS.get(name, array.dtype.str),
            "fortran_order": False,
            "shape": array.shape,
        }
        with (folder / file).open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
            stream.write(array.tobytes())
    return files[0]  # the model finds the scales by their name


def _read(folder, index, type_):
    arrays = [np.load(folder / file) for file in _files(f"out{index}", type_)]
    arrays = [array.view(f"u{array.itemsize}") if array.dtype.kind == "V" else array for array in arrays]
    if width := _PACKED_BITS.get(type_.removeprefix("mx:")):
        bits = np.unpackbits(arrays[0], axis=-1, bitorder="little")
        arrays[0] = np.packbits(bits.reshape(*bits.shape[:-1], -1, width), axis=-1, bitorder="little")[..., 0]
    return tuple(arrays) if type_.startswith("mx:") else arrays[0]
