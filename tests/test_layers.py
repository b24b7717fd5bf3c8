"""Imports point only upward, and each command loads only what it needs."""

import ast
import importlib
import tomllib

from support.outside import ROOT
from support.processes import loaded_modules

PACKAGE = ROOT / "tosa_mx"
MODEL, INPUTS = ROOT / "examples/round_trip.mlir", ROOT / "examples/weights.npz"

WITHOUT_NUMPY = ["grammar", "specs", "diagnostics", "errors", "limits", "signals", "output", "formats"]
WITHOUT_NUMPY += ["ir", "spec", "expectations"]
WITHOUT_NUMPY += ["text", "checker", "rewrites", "verdicts", "spirv"]
WITH_NUMPY = ["numerics", "precision", "packing", "flatbuffer", "model_files", "interpreter", "tensor_files"]
WITH_NUMPY += ["checkpoints", "random_inputs", "quantization"]
WITH_NUMPY += ["api", "memref", "nvvm", "vectors", "c_model", "inspection", "comparing", "cli", "__main__"]
LAYERS = ["__version__", *WITHOUT_NUMPY, *WITH_NUMPY, "__init__"]

VECTOR_LAYERS = [
    "globs",
    "blocks",
    "codes",
    "roundings",
    "conversions",
    "comparison",
    "accumulator",
    "design",
]
VECTOR_LAYERS += ["stimulus", "dot", "suite", "diagnosis", "grading", "__init__"]


def imports():
    """Each source file, with each dotted name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(PACKAGE).with_suffix("").parts, (prefix + alias.name).split(".")


def passes_an_init(name, depth):
    """Whether an import takes a module of the package `name[:depth]`, or a name from such a module."""
    if len(name) != depth + 1:
        return len(name) > depth
    package, path = importlib.import_module(".".join(name[:depth])), ROOT.joinpath(*name)
    is_a_file = path.with_suffix(".py").exists() or path.is_dir()
    return is_a_file and not callable(getattr(package, name[depth], None))  # which may be named as its file


def test_imports_point_only_upward():
    wrong = [
        (importer, name)
        for importer, name in imports()
        if (name[0] == "tosa_mx" and LAYERS.index(name[1]) > LAYERS.index(importer[0]))
        or (name[0] in ("numpy", "ml_dtypes") and importer[0] in WITHOUT_NUMPY)
        or (name[0] == "lark" and importer[0] != "text")
        or (name[0] == "flatbuffers" and importer[0] != "flatbuffer")
    ]
    assert not wrong


def test_a_package_is_entered_through_its_init():
    wrong = [
        (importer, name)
        for importer, name in imports()
        if name[0] == "tosa_mx" and name[1] not in (importer[0], "cli") and passes_an_init(name, 2)
    ]
    assert not wrong


def test_the_parts_of_vectors_import_one_way_and_through_their_entries():
    for importer, name in imports():
        if name[:2] == ["tosa_mx", "vectors"] and importer[0] == "vectors" and importer[1] != name[2]:
            assert VECTOR_LAYERS.index(name[2]) < VECTOR_LAYERS.index(importer[1]), (importer, name)
            assert len(name) == 4 and not passes_an_init(name, 3), (importer, name)


def test_every_package_is_shipped():
    shipped = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("*.py")}
    assert set(shipped) == found | {"tosa_mx.grammar", "tosa_mx.specs"}


def test_the_flatbuffer_package_stands_apart_from_text_and_from_passes():
    used = {name[1] for importer, name in imports() if importer[0] == "flatbuffer" and name[0] == "tosa_mx"}
    assert not {"text", "checker", "rewrites"} & used


def test_check_on_text_loads_no_array_library():
    assert not {"numpy", "ml_dtypes", "flatbuffers"} & loaded_modules("check", "--spirv", MODEL)


def test_check_on_valid_text_loads_no_rewrite():
    assert "tosa_mx.rewrites" not in loaded_modules("check", MODEL)


def test_check_on_a_flatbuffer_loads_neither_lark_nor_ml_dtypes(cli, tmp_path):
    assert cli("convert", MODEL, "-o", tmp_path / "m.tosa").status == 0
    assert not {"lark", "ml_dtypes"} & loaded_modules("check", "--spirv", tmp_path / "m.tosa")


def test_run_does_not_load_ml_dtypes(tmp_path):
    assert "ml_dtypes" not in loaded_modules("run", MODEL, INPUTS, "-o", tmp_path / "out.npz")
