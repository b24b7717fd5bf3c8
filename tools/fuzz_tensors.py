"""The part of `tools.fuzz` that tries files of tensors. It imports tosa_mx late, once atheris watches."""

import io
import json
import math
import random
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

ROOT = Path(__file__).parents[1]
SMALL = 1 << 16  # bytes in a tensor, so that each input is quick
MEMBER = b"\n--member--\n"  # parts the members of an npz that is yet to be zipped
_OUTPUTS = "out", "out.npz", "out.npy", "out.safetensors", "out.gguf"


def exercise_tensors(path: Path, draw: random.Random, outputs: Sequence[str] = _OUTPUTS) -> None:
    """List and load the tensors, give one to a model, and convert them. What we write must open again."""
    from tosa_mx import Error, inspection
    from tosa_mx.checkpoints import Request, convert_tensors
    from tosa_mx.formats import BF16, F4E2M1FN, F8E4M3FN, F32, MX
    from tosa_mx.ir import Element, TensorType
    from tosa_mx.numerics import real_values
    from tosa_mx.tensor_files import Wanted, open_tensors, read_inputs

    bare_codes = draw.choice([None, None, F4E2M1FN, F8E4M3FN])
    with inspection.open_items(path, SMALL, bare_codes) as items:
        inspection.render_items(items)
        inspection.remarks(items)
        for item in items:
            with suppress(Error):
                real_values(item.read())
    if items:
        element: Element = draw.choice((F32, F8E4M3FN, MX[F8E4M3FN], MX[F4E2M1FN]))
        with suppress(Error):
            read_inputs(path, [Wanted((draw.choice(items).name,), TensorType(None, element))], SMALL)
    to = draw.choice([None, None, BF16, MX[F4E2M1FN]])
    axis = draw.choice([None, 0]) if to is MX[F4E2M1FN] else None
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, draw.choice(outputs))
        convert_tensors(path, output, Request(to=to, axis=axis, bare_codes=bare_codes, max_bytes=SMALL))
        try:
            with open_tensors(output) as entries:
                for entry in entries.values():
                    if entry.is_readable:
                        entry.load()
        except Error as error:
            raise AssertionError("cannot read what was written") from error


def zipped(data: bytes) -> bytes:
    """A checksum stops almost any change to an archive, so an input may be its names and members instead."""
    if not data.startswith(MEMBER):
        return data
    stream = io.BytesIO()
    with zipfile.ZipFile(
        stream, "w", zipfile.ZIP_DEFLATED if len(data) % 2 else zipfile.ZIP_STORED
    ) as archive:
        members = dict(member.partition(b"\0")[::2] for member in data.split(MEMBER)[1:])
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name.decode("latin-1") or "x"), content, archive.compression)
    return stream.getvalue()


def unzipped(npz: bytes) -> bytes:
    """Return an archive's names and members, in the form that `zipped` takes."""
    with zipfile.ZipFile(io.BytesIO(npz)) as archive:
        return b"".join(MEMBER + name.encode() + b"\0" + archive.read(name) for name in archive.namelist())


def tensor_seeds(suffix: str, scratch: Path) -> Iterator[bytes]:
    for seed in _files(suffix, scratch):
        yield seed
        if suffix == ".npz":
            yield unzipped(seed)


def _files(suffix: str, scratch: Path) -> Iterator[bytes]:
    from tosa_mx.cli.main import main
    from tosa_mx.formats import MX

    def converted(*flags: str) -> Iterator[bytes]:
        seed = scratch / f"converted{suffix}"
        with redirect_stdout(io.StringIO()):
            status = main(["convert", str(source), "-o", str(seed), *flags])
        if status == 0:
            yield seed.read_bytes()

    source, values = scratch / "source.npy", np.linspace(-4, 4, 64).reshape(2, 32)
    for array in (values.T, values.astype(">f4"), values.astype("i2"), values > 0, values[0, 0], values[:0]):
        np.save(source, array)
        if suffix == ".npy":
            yield source.read_bytes()
        yield from converted()
    np.save(source, values.astype(np.float32))
    for type_ in ("bf16", *(format.name for format in MX)):
        yield from converted("--to", type_)
    for folder in ("stored/v?", "tensor_files/published"):
        yield from (path.read_bytes() for path in sorted(ROOT.glob(f"tests/{folder}/*{suffix}")))
    if suffix == ".npz":
        stream, codes = io.BytesIO(), np.ones((2, 32), "u1")
        np.savez(stream, w=codes, w_scale=codes[:, :1], alpha=0.5, note="text", z=values[:, :2].T * 1j)
        yield stream.getvalue()
    if suffix == ".gguf":
        yield from _quantised_gguf(scratch / "seed.gguf")


def _quantised_gguf(path: Path) -> Iterator[bytes]:
    import gguf

    for name, order in [*((name, "LITTLE") for name in ("Q8_0", "Q4_K", "Q8_K", "NVFP4")), ("Q8_0", "BIG")]:
        kind, writer = (
            gguf.GGMLQuantizationType[name],
            gguf.GGUFWriter(path, "llama", endianess=gguf.GGUFEndian[order]),
        )
        writer.add_token_list(["a", "b"])
        writer.add_array("nested", [[1, 2], [3]])
        writer.add_custom_alignment(64)
        writer.add_tensor("fc.weight", np.ones((2, gguf.GGML_QUANT_SIZES[kind][1]), "u1"), raw_dtype=kind)
        writer.add_tensor("fc.scale", np.ones(1, "f4"))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        yield path.read_bytes()


class Picks:
    """Each byte of an input makes one choice, so a mutation changes one thing."""

    def __init__(self, data: bytes) -> None:
        self._bytes = iter(data)

    def __call__(self, options: Sequence[T]) -> T:
        return options[next(self._bytes, 0) % len(options)]

    def rarely(self, usual: Any, others: Sequence[Any]) -> Any:
        is_odd, other = self(range(16)) == 15, self(others)
        return other if is_odd else usual


_BYTES = {
    "F8_E4M3": 1,
    "U8": 1,
    "F8_E8M0": 1,
    "I8": 1,
    "F8_E4M3FNUZ": 1,
    "BF16": 2,
    "F32": 4,
    "U32": 4,
    "I32": 4,
}
_SHAPES = [
    (4, 64),
    (4, 2),
    (4, 32),
    (4, 8),
    (4, 2, 16),
    (4, 4),
    (4,),
    (),
    (1,),
    (4, 1),
    (128, 4),
    (0, 32),
    (8,),
    (4, 0),
]
_LAYERS = ["fc.", "fc.", "fc.", "model.fc.", "quant.fc.", "model.", "norm.", "a/b/", "", "\x1b\ud800"]
_LEAVES = ["weight", "weight_scale", "weight_scale_inv", "weight_scale_2", "weight_packed", "weight_blocks"]
_LEAVES += ["weight_scales", "scale", "scales", "blocks", "_weight_qdata", "_weight_scale", "global_scale"]
_LEAVES += ["input_scale", "alpha", "bias", "qzeros", "weight.absmax"]
# The leaf, dtype and shape of each array of a tensor that is worth finding.
_TENSORS: list[list[tuple[str, str, tuple[int, ...]]]] = [
    [("weight", "F8_E4M3", (4, 64)), ("weight_scale", "F8_E8M0", (4, 2))],
    [("weight", "F8_E4M3", (4, 64)), ("weight_scale_inv", "F32", (4, 2))],
    [("weight_packed", "U8", (4, 32)), ("weight_scale", "U8", (4, 2))],
    [("weight_blocks", "U8", (4, 2, 16)), ("weight_scales", "U8", (4, 2))],
    [("weight", "U32", (4, 8)), ("scales", "U8", (4, 2))],
    [("weight", "I8", (4, 32)), ("scale", "F8_E8M0", (4, 2))],
    [("weight", "U8", (4, 32)), ("weight_scale", "F8_E4M3", (4, 4)), ("weight_scale_2", "F32", ())],
    [("weight", "F8_E4M3", (4, 64))],
    [("weight", "BF16", (4, 64))],
    [("alpha", "F32", ())],
]
_BLOCK_TYPE = "tensor<4x64x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f8E4M3FN>>"
_INDEX = "model.safetensors.index.json"


def random_seeds() -> Iterator[bytes]:
    """Yield inputs for the kinds that read their bytes as `Picks`."""
    draw = random.Random(0)
    return (draw.randbytes(160) for _ in range(100))


def write_checkpoint(data: bytes, scratch: Path) -> Path:
    """The folder, its index, or one shard. Every name in the index leads to somewhere in `scratch`."""
    pick, folder = Picks(data), scratch / "checkpoint"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "sub").mkdir(parents=True)
    count, first = pick([2, 1, 3]), pick([1, 1, 0])
    style = pick(["model-{0:05}-of-{1:05}", "model-{0:05}-of-{1:05}", "{0}", "sub/{0}", "model"])
    claimed = pick.rarely(count, [0, count + 1, 999_999])
    files = [style.format(first + number, claimed) + ".safetensors" for number in range(count)]
    given = pick([folder, folder, folder / _INDEX, folder / files[0], folder / files[-1]])
    shards: dict[str, dict[str, Any]] = {file: {} for file in files}
    homes = {}
    for _ in range(pick([1, 2, 3])):
        layer = pick(_LAYERS)
        for leaf, dtype, shape in pick(_TENSORS):
            name, file = layer + pick.rarely(leaf, _LEAVES), pick(files)
            shards[file][name] = pick.rarely(dtype, list(_BYTES)), pick.rarely(shape, _SHAPES)
            homes[name] = pick.rarely(file, [*files, *_odd_files(file, folder)])
    for file, arrays in shards.items():
        name = next(iter(arrays), "")
        recorded = {f"tosa_mx.type.{name}": _BLOCK_TYPE}
        metadata = pick.rarely({}, [recorded, recorded | {f"tosa_mx.axis.{name}": "0"}, {"w.scale": "2"}])
        content = safetensors_of(arrays, metadata, pick([1.0, 0.3, 0, math.nan]))
        _write(folder / file, pick.rarely(content, [None, content[:-1], b"version https://git-lfs"]))
    index = pick.rarely(
        {"weight_map": homes}, [[], {}, {"weight_map": [*homes]}, {"weight_map": homes | {"x": file}}]
    )
    text = json.dumps(index).encode(pick(["utf-8", "utf-8-sig", "utf-16"]))
    for name in pick(
        [[_INDEX], [_INDEX], [], [_INDEX, "b.safetensors.index.json"], ["b.safetensors.index.fp16.json"]]
    ):
        _write(folder / name, pick.rarely(text, [text[:-1], b"", b"[" * 5000]))
    _write(
        folder / "config.json",
        pick([None, b'{"quantization_config": {}}', b'{"text_config": 1}', b"[]", b"{"]),
    )
    return given


def _odd_files(file: str, folder: Path) -> list[object]:
    starts = (
        "./",
        "../",
        "../checkpoint/",
        "sub/../",
        "sub\\",
        f"{folder}/",
        "\0",
        "\ud800",
        "x" * 300,
        f"{file}/",
    )
    return [
        *(start + file for start in starts),
        "",
        ".",
        "sub",
        file + "/",
        file.upper(),
        "model.bin",
        None,
        1,
    ]


def safetensors_of(arrays: dict[str, Any], metadata: dict[str, str], value: float) -> bytes:
    header: dict[str, Any] = {"__metadata__": metadata}
    data = b""
    for name, (dtype, shape) in arrays.items():
        content = np.resize(np.array([value], "f4").view("u1"), math.prod(shape) * _BYTES[dtype]).tobytes()
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data + content)]}
        data += content
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def _write(path: Path, content: bytes | None) -> None:
    if content is not None:
        path.write_bytes(content)
