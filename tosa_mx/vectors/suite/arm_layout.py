"""Stores a case as a test for Arm's reference model."""

import json
from collections.abc import Sequence
from pathlib import Path

from tosa_mx.flatbuffer import write_flatbuffer
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX
from tosa_mx.numerics import Tensor
from tosa_mx.tensor_files import ARM_MODEL_FILE, arm_description, read_arm, write_arm
from tosa_mx.vectors.suite.arm_description import compliance
from tosa_mx.vectors.suite.cases import Case, ValidCase
from tosa_mx.vectors.suite.forms import Form, ValidForm
from tosa_mx.vectors.suite.layout import Layout, Role, operand_role, side_of


class ArmLayout(Layout):
    name = "arm"
    results_file = "out0.npy"

    def holds(self, case: Case) -> bool:
        # A flatbuffer holds only TOSA, and has no target that could lack an extension.
        return case.is_tosa if isinstance(case, ValidCase) else case.missing_extension is None

    def file_names(self, form: Form | None) -> set[str]:
        names = {"desc.json", ARM_MODEL_FILE}
        if form is None:
            return names | {"arg0.npy", "arg0_scale.npy"}
        roles: list[Role] = [operand_role(form), "expected"]
        for role in roles:
            for name, type_ in form.ports(side_of(role)).items():
                parts = [name, name + SCALE_SUFFIX] if isinstance(type_.element, BlockFormat) else [name]
                names.update(_file_name(role, part) for part in parts)
        return names

    def read(self, folder: Path, role: Role, form: Form) -> Sequence[Tensor]:
        ports = form.ports(side_of(role)).items()
        tensors = [read_arm(folder / _file_name(role, name), type_, name) for name, type_ in ports]
        return form.from_ports(side_of(role), tensors)

    def write(self, folder: Path, role: Role, form: Form, tensors: Sequence[Tensor]) -> None:
        for name, tensor in form.to_ports(side_of(role), tensors).items():
            write_arm(folder / _file_name(role, name), tensor)

    def write_description(self, folder: Path, case: Case, form: Form, operands: Sequence[Tensor]) -> None:
        inputs, outputs = () if form.constant else form.ports("operand"), form.ports("result")
        assert case.target is not None
        if isinstance(form, ValidForm):
            description = arm_description(inputs, outputs, case.target, meta=compliance(form))
        else:
            description = arm_description(inputs, outputs, case.target, failure=case.purpose)
        (folder / ARM_MODEL_FILE).write_bytes(write_flatbuffer(form.model(case.target, operands)))
        (folder / "desc.json").write_bytes(json.dumps(description, indent=1).encode() + b"\n")


def _file_name(role: Role, port: str) -> str:
    return f"{port}.npy" if role in ("inputs", "outputs") else f"{role}_{port}.npy"
