"""The log that Arm's reference model writes with `--dump_intermediates=1`: each result, in decimals."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tosa_mx.numerics import Array
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files.arm_folder import by_arm_name
from tosa_mx.tensor_files.containers.raw import open_input

LOG_SUFFIX = ".log"
_ADVICE = "run Arm's model with --dump_intermediates=1 --fp_format=0.50"
_DECIMALS_OF_F32 = 46  # this many decimal places tell the subnormals of f32 apart
_CHARACTERS = (b"BOOL", b"INT8")  # printed as raw bytes, and only up to the first zero
_TENSOR = re.compile(
    rb"^Name: (?P<name>.*) DType=(?P<type>\w+) isValid=1 Rank=\d+ Shape=\[(?P<shape>[\d, ]*)\].*\n"
    rb"(?P<numbers>(?:[\[\]].*\n)*)",
    re.MULTILINE,
)


class ArmLog:
    def __init__(self, path: Path, outputs: Sequence[str]) -> None:
        self._path = path
        with open_input(path) as file:
            entries = list(_TENSOR.finditer(file.read()))
        if not entries:
            raise UsageError(f"{path} holds no tensors; {_ADVICE}")
        ours = by_arm_name(outputs)
        names = [each["name"].decode(errors="replace") for each in entries]
        names = [ours.get(name, name) for name in names]
        counts = Counter(names)  # the log does not say which iteration a repeated name is from
        self.entries = {
            name: entry
            for name, entry in zip(names, entries, strict=True)
            if counts[name] == 1 and entry["type"] not in _CHARACTERS
        }
        self.illegible = [name for name in counts if name not in self.entries]

    def numbers(self, name: str) -> Array:
        """Return the numbers logged for a tensor. For a block-scaled one, each is a value times its scale."""
        entry = self.entries[name]
        words = entry["numbers"].translate(None, b"[]").split()
        shape = [int(size) for size in re.findall(rb"\d+", entry["shape"])]
        decimals = re.search(rb"\.(\d+)", entry["numbers"])
        if decimals and len(decimals[1]) < _DECIMALS_OF_F32:
            raise UsageError(f"{self._path} is rounded to {len(decimals[1])} decimals; {_ADVICE}")
        is_integer = entry["type"].startswith((b"INT", b"SHAPE"))
        dtype = np.int64 if is_integer else np.float64 if entry["type"] == b"FP64" else np.float32
        try:
            return np.array(list(map(int if is_integer else float, words)), dtype).reshape(shape)
        except (ValueError, OverflowError):
            raise UsageError(f"{self._path}: {quoted(name)} is cut short or damaged") from None
