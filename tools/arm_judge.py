"""Arm's `tosa_verify` as a second opinion on the results of a CAST test in Arm's layout."""

import json
import subprocess
from pathlib import Path

from benchmarks.harness import arm_tool
from tosa_mx.designs.conversions import Conversion
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.tensor_files import write_arm
from tosa_mx.tensor_files.containers.npy import scale_path

_NOT_COMPLIANT = 2


class ArmJudge:
    def __init__(self, test: Path, conversion: Conversion, scratch: Path) -> None:
        """Has the reference model write its float64 results for `test` into `scratch`."""
        self._description, self._conversion, self._scratch = test / "desc.json", conversion, scratch
        description = json.loads(self._description.read_bytes())
        scratch.mkdir(parents=True, exist_ok=True)
        precise = ["--precise_mode=1", f"--test_desc={self._description}", f"--output_dir={scratch}"]
        subprocess.run([arm_tool("tosa_reference_model"), *precise], check=True, capture_output=True)
        self._names: list[str] = description["ofm_file"]
        self._values_name: str = description["ofm_name"][0]
        self._has_bounds: bool = description["test_requirements"]["bounds_file_required"]

    def accepts(self, result: Tensor) -> bool:
        for name, part in zip(self._names, self._conversion.split("result", result), strict=True):
            write_arm(self._scratch / f"actual_{name}", part)
        flags = [f"--imp_result_file={self._files('actual_')}", f"--ref_result_file={self._files('')}"]
        if self._has_bounds:
            flags.append(f"--bnd_result_file={self._files('bounds_')}")
        command = [
            str(arm_tool("tosa_verify")),
            f"--test_desc={self._description}",
            f"--ofm_name={self._values_name}",
            *flags,
        ]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode not in (0, _NOT_COMPLIANT):
            raise SystemExit(f"tosa_verify failed on {self._description}:\n{done.stdout}{done.stderr}")
        return not done.returncode

    def _files(self, prefix: str) -> str:
        paths = [self._scratch / (prefix + name) for name in self._names]
        if self._conversion.has_scales("result") and not self._conversion.deprecated:
            paths.append(scale_path(paths[0]))
        return ",".join(map(str, paths))
