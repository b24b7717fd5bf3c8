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
        for layout in LAYOUTS:
            suite = Path(scratch, layout)
            if status := tosa_mx(["generate", "-o", str(suite), "--layout", layout]):
                return status
            (FOLDER / f"{layout}.digests").write_bytes(
                "".join(f"{line}\n" for line in digest_lines(suite)).encode()
            )
    return tosa_mx(["generate", "-o", str(FOLDER / "sample"), *(f"--select={pattern}" for pattern in SAMPLE)])


if __name__ == "__main__":
    sys.exit(main())
