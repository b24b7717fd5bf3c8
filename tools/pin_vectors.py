"""Rewrites `conformance/vectors/` after an intended change to the vectors: `python -m tools.pin_vectors`."""

import hashlib
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tosa_mx.cli.main import main as tosa_mx
from tosa_mx.vectors.grading import by_conversion
from tosa_mx.vectors.suite import LAYOUTS, MANIFEST, read_manifest

FOLDER = Path(__file__).parents[1] / "conformance" / "vectors"
SAMPLE = (
    *("f8E5M2-to-mxf4E2M1FN-[tzni]*", "mxf4E2M1FN-to-f16-[es]*", "f32-to-mx*-constant"),
    *("f32-to-f8E4M3FN-edges", "deprecated-*mxint8*f32-constant", "refuse-f32-to-mxf4E2M1FN-*"),
)
DOT_PRODUCTS = ("dot-mxf4E2M1FN-mxf4E2M1FN-to-f32-*", "dot-mxf8E5M2-mxint8-to-bf16-*")
# The flags of each suite that has a file of digests.
SUITES = {
    **{layout: ["--layout", layout] for layout in LAYOUTS},
    "dot-products": [f"--select={glob}" for glob in DOT_PRODUCTS],
    "dot-instructions": [
        "--select=dot-f8E4M3FN-f8E4M3FN-to-f32-*",
        "--length=32",
        "--addend",
        "--design=hopper",
    ],
}


def digest_lines(suite: Path) -> Iterator[str]:
    """One for the manifest, and one for all the files of each conversion."""
    manifest = read_manifest(suite)
    groups = {MANIFEST: [suite / MANIFEST]}
    for entries in by_conversion(manifest.entries):
        name = entries[0].group
        groups[name] = [suite / entry.name / file for entry in entries for file in _files(suite / entry.name)]
    for name, paths in groups.items():
        hasher = hashlib.sha256()
        for path in paths:
            hasher.update(path.relative_to(suite).as_posix().encode() + b"\0" + promised_bytes(path))
        yield f"{hasher.hexdigest()[:16]} {name}"


def promised_bytes(path: Path) -> bytes:
    """Of an npz, only the members and their names: the zip around them is Python's, and may change."""
    if path.suffix != ".npz":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        return b"".join(name.encode() + b"\0" + archive.read(name) for name in archive.namelist())


def _files(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.iterdir())


def main() -> int:
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in SUITES.items():
            suite = Path(scratch, name)
            if status := tosa_mx(["generate", "-o", str(suite), *flags]):
                return status
            (FOLDER / f"{name}.digests").write_bytes(
                "".join(f"{line}\n" for line in digest_lines(suite)).encode()
            )
    return tosa_mx(["generate", "-o", str(FOLDER / "sample"), *(f"--select={pattern}" for pattern in SAMPLE)])


if __name__ == "__main__":
    sys.exit(main())
