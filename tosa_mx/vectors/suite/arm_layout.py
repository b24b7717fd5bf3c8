"""A case as a test for Arm's reference model."""

import json
from collections.abc import Mapping
from pathlib import Path

from tosa_mx.designs import CastKind, Conversion, Shape
from tosa_mx.designs.accumulator import DotOperands
from tosa_mx.flatbuffer import write_flatbuffer
from tosa_mx.formats import BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, Model
from tosa_mx.numerics import Tensor
from tosa_mx.tensor_files import (
    ARM_MODEL_FILE,
    arm_description,
    read_arm,
    write_arm,
)
from tosa_mx.vectors.suite.arm_description import compliance, dot_compliance
from tosa_mx.vectors.suite.cases import Case, Vectors
from tosa_mx.vectors.suite.dot_cases import DotForm, DotVectors
from tosa_mx.vectors.suite.layout import Layout, Role, case_model, named_ports, side_of
from tosa_mx.vectors.suite.models import graph_of
from tosa_mx.vectors.suite.refusals import RefusalCase


class ArmLayout(Layout):
    name = "arm"
    dot_files = frozenset(
        {"desc.json", ARM_MODEL_FILE, "expected_out0.npy"}
        | {f"{name}{part}.npy" for name in ("arg0", "arg1") for part in ("", SCALE_SUFFIX)}
    )

    def holds(self, case: Case) -> bool:
        """A flatbuffer has no target to lack an extension, and no NVVM."""
        if isinstance(case, RefusalCase):
            return case.lacks is None
        return not (isinstance(case, Vectors) and case.conversion.kind is CastKind.NVVM)

    def files(self, conversion: Conversion | None, shape: Shape, constant: bool) -> set[str]:
        names = {"desc.json", ARM_MODEL_FILE}
        if conversion is None:
            return names | {"arg0.npy", "arg0_scale.npy"}
        roles: list[Role] = [self.operand_role(constant), "expected"]
        for role in roles:
            for name, type_ in conversion.ports(side_of(role), shape).items():
                parts = [name, name + SCALE_SUFFIX] if isinstance(type_.element, BlockFormat) else [name]
                names.update(self.path(Path(), role, part).name for part in parts)
        return names

    def path(self, folder: Path, role: Role, tensor: str | None = None) -> Path:
        tensor = tensor or ("arg0" if side_of(role) == "operand" else "out0")
        return folder / (f"{tensor}.npy" if role in ("inputs", "outputs") else f"{role}_{tensor}.npy")

    def read(self, folder: Path, role: Role, conversion: Conversion, shape: Shape) -> Tensor:
        ports = conversion.ports(side_of(role), shape).items()
        parts = [read_arm(self.path(folder, role, name), type_, name) for name, type_ in ports]
        return conversion.join(side_of(role), parts)

    def write(self, folder: Path, role: Role, conversion: Conversion, tensor: Tensor) -> None:
        for name, part in named_ports(conversion, role, tensor).items():
            write_arm(self.path(folder, role, name), part)

    def write_vectors(self, folder: Path, case: Vectors, operand: Tensor, expected: Tensor) -> None:
        super().write_vectors(folder, case, operand, expected)
        graph = graph_of(case.conversion, operand.shape)
        assert case.target is not None
        inputs = () if case.stimulus.constant else graph.inputs
        meta = compliance(case.conversion, operand.shape)
        _write_test(
            folder, case_model(case, operand), arm_description(inputs, graph.outputs, case.target, meta=meta)
        )

    def write_refusal(self, folder: Path, case: RefusalCase) -> None:
        for name, tensor in case.inputs.items():
            write_arm(self.path(folder, "inputs", name), tensor)
        description = arm_description(
            case.graph.inputs, case.graph.outputs, case.target, failure=case.purpose
        )
        _write_test(folder, case.graph.model(case.target), description)

    def write_dot(self, folder: Path, case: DotVectors, operands: DotOperands) -> None:
        form = case.form(operands)
        graph = form.graph
        for name, operand in zip(graph.inputs, operands, strict=True):
            write_arm(folder / f"{name}.npy", operand)
        description = arm_description(graph.inputs, graph.outputs, case.target, meta=dot_compliance(form))
        _write_test(folder, graph.model(case.target), description)

    def read_dot(self, folder: Path, form: DotForm) -> DotOperands:
        ports = form.graph.inputs.items()
        return DotOperands(*(read_arm(folder / f"{name}.npy", type_, name) for name, type_ in ports))


def _write_test(folder: Path, model: Model, description: Mapping[str, object]) -> None:
    (folder / ARM_MODEL_FILE).write_bytes(write_flatbuffer(model))
    (folder / "desc.json").write_bytes(json.dumps(description, indent=1).encode() + b"\n")
