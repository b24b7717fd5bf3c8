"""Fuzz a reader, and what follows it, with atheris (`pip install atheris`).

    python -m tools.fuzz KIND FOLDER [-max_total_time=600]

KIND is text, flatbuffer, npy, npz, safetensors, gguf, index (a folder of shards), config (a checkpoint's
config.json), design, accumulator (a design with nested sums) or device (the outputs that one writes).
The seeds are made from this project's own files. FOLDER collects the corpus, and any input that raises
something other than `tosa_mx.Error`. Other flags go to libFuzzer.
"""

import random
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tools.fuzz_configurations import configuration_seeds, write_configured_checkpoint
from tools.fuzz_designs import accumulator_text, design_seeds, exercise_design
from tools.fuzz_devices import device_seeds, exercise_device
from tools.fuzz_tensors import (
    ROOT,
    SMALL,
    exercise_tensors,
    random_seeds,
    tensor_seeds,
    write_checkpoint,
    zipped,
)

MODELS = {"text": ".mlir", "flatbuffer": ".tosa"}
TENSORS = {kind: f".{kind}" for kind in ("npy", "npz", "safetensors", "gguf")}
SUFFIXES = {**MODELS, **TENSORS, "design": ".toml", "accumulator": ".toml", "device": ".npz"}
KINDS = (*SUFFIXES, "index", "config")


def exercise(kind: str, data: bytes, scratch: Path) -> None:
    """Do with an input all that users can. Only our own errors may come of it."""
    from tosa_mx import Error

    path = _written(kind, data, scratch)
    with warnings.catch_warnings(), suppress(Error):
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", RuntimeWarning)
        if kind in MODELS:
            _exercise_model(path)
        elif path.suffix == ".toml":
            exercise_design(path)
        elif kind == "device":
            exercise_device(path)
        elif kind == "config":
            exercise_tensors(path, random.Random(data), outputs=["out", "out", "out.npz"])
        else:
            exercise_tensors(path, random.Random(data))


def _written(kind: str, data: bytes, scratch: Path) -> Path:
    """Write the file or folder that an input stands for, and return its path."""
    if kind == "index":
        return write_checkpoint(data, scratch)
    if kind == "config":
        return write_configured_checkpoint(data, scratch)
    path = scratch / f"input{SUFFIXES[kind]}"
    path.unlink(missing_ok=True)  # far quicker than truncating it
    data = accumulator_text(data) if kind == "accumulator" else data
    path.write_bytes(zipped(data) if path.suffix == ".npz" else data)
    return path


def _exercise_model(path: Path) -> None:
    import numpy as np

    from tosa_mx import Error, check, legalize, load, quantize, spirv
    from tosa_mx.checker.expectations import verify_diagnostics
    from tosa_mx.flatbuffer import write_flatbuffer
    from tosa_mx.formats import NumberFormat
    from tosa_mx.interpreter import Settings, execute
    from tosa_mx.ir.model import entry_function
    from tosa_mx.ir.types import TensorType
    from tosa_mx.numerics.tensor import Tensor
    from tosa_mx.text import write_text

    model = load(path)
    report = check(model)
    for diagnostic in (*report.diagnostics, *verify_diagnostics(model.source, report.diagnostics)):
        diagnostic.render()
    with suppress(Error):
        spirv.requirements(model)
    model = legalize(model)
    if not check(model).ok:
        return
    function = entry_function(model)
    inputs = []
    for port in function.inputs:
        type_ = port.type
        if not (isinstance(type_, TensorType) and isinstance(type_.element, NumberFormat)):
            return
        if type_.static_shape is None or (type_.size or 0) > SMALL:
            return
        inputs.append(Tensor(type_.element, np.ones(type_.static_shape, type_.element.storage)))
    execute(model, function, inputs, Settings(max_iterations=10, max_tensor_bytes=SMALL))
    write_text(quantize(model, "f4E2M1FN"))
    write_text(model)
    write_flatbuffer(model)


def model_seeds(suffix: str) -> Iterator[bytes]:
    from tosa_mx import Error, parse
    from tosa_mx.flatbuffer import write_flatbuffer

    for path in sorted([*ROOT.glob("conformance/**/*.mlir"), *ROOT.glob("tests/**/*.mlir")]):
        for text in path.read_text(encoding="utf-8").split("// -----"):
            if suffix == ".mlir":
                yield text.encode()
                continue
            with suppress(Error):
                model = parse(text)
                for function in model.functions:  # a flatbuffer holds one, with its splats written out
                    results = (
                        (value for op in function.body.walk() for value in op.results)
                        if function.body
                        else ()
                    )
                    if all((getattr(value.type, "size", 0) or 0) <= SMALL for value in results):
                        with suppress(Error):
                            yield write_flatbuffer(replace(model, functions=(function,)))


def seeds_of(kind: str, scratch: Path) -> Iterator[bytes]:
    if kind in MODELS:
        return model_seeds(MODELS[kind])
    if kind in TENSORS:
        return tensor_seeds(TENSORS[kind], scratch)
    if kind == "device":
        return device_seeds(scratch)
    return {"design": design_seeds, "config": configuration_seeds}.get(kind, random_seeds)()


def main() -> None:
    if len(sys.argv) < 3 or sys.argv[1] not in KINDS:
        sys.exit(__doc__)
    kind, folder = sys.argv[1], Path(sys.argv[2])
    import atheris

    with tempfile.TemporaryDirectory() as scratch:

        def try_one(data: bytes) -> None:
            exercise(kind, data, Path(scratch))

        (folder / "corpus").mkdir(parents=True, exist_ok=True)
        # Making and trying the seeds imports all that is to be instrumented.
        with atheris.instrument_imports(include=["tosa_mx"], enable_loader_override=False):
            for number, seed in enumerate(seeds_of(kind, Path(scratch))):
                (folder / "corpus" / f"seed-{number}").write_bytes(seed)
                try_one(seed)
        defaults = ["-max_total_time=600", "-max_len=8192", "-timeout=30", f"-artifact_prefix={folder}/"]
        atheris.Setup([sys.argv[0], str(folder / "corpus"), *defaults, *sys.argv[3:]], try_one)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
