"""Imports point only upward, and each command loads only what it needs."""

import ast
import importlib
from graphlib import TopologicalSorter

from support.outside import ROOT
from support.processes import loaded_modules

PACKAGE = ROOT / "tosa_mx"
MODEL, INPUTS = ROOT / "examples/round_trip.mlir", ROOT / "examples/weights.npz"

WITHOUT_NUMPY = ["grammar", "specs", "support", "formats", "ir", "port_marks", "spec"]
WITHOUT_NUMPY += ["text", "checker", "rewrites", "verdicts", "spirv"]
WITH_NUMPY = ["numerics", "precision", "packing", "flatbuffer", "model_files", "tensor_files", "interpreter"]
WITH_NUMPY += ["checkpoints", "quantization", "memref", "nvvm", "designs", "diagnosis", "api", "vectors"]
WITH_NUMPY += ["lowering", "c_model", "inspection", "comparing", "cli", "__main__"]
LAYERS = ["__version__", *WITHOUT_NUMPY, *WITH_NUMPY, "__init__"]


def imports():
    """Each source file, with each dotted name that it imports."""
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    yield path.relative_to(PACKAGE).with_suffix("").parts, (prefix + alias.name).split(".")


def module_of(name):
    """Return the path, without a suffix, of the module or package that an imported name comes from."""
    path = ROOT.joinpath(*name)
    is_module = any(path.parent.glob(f"{path.name}.py*")) or (path / "__init__.py").exists()
    owner = importlib.import_module(".".join(name[:-1]))
    return path if is_module and not callable(getattr(owner, name[-1], None)) else path.parent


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
        if name[0] == "tosa_mx" and name[1] not in (importer[0], "cli", "support", "__version__")
        if not (module_of(name).is_dir() or module_of(name).parent == PACKAGE)
    ]
    assert not wrong


def test_no_modules_import_each_other_in_a_cycle():
    graph = {}
    for importer, name in imports():
        if name[0] == "tosa_mx" and name[1] not in ("__version__", "grammar", "specs"):
            source = PACKAGE.joinpath(*importer)
            graph.setdefault(source.parent if source.name == "__init__" else source, set()).add(
                module_of(name)
            )
    assert list(TopologicalSorter(graph).static_order())  # This raises an error that names any cycle.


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
