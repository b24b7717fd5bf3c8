"""Reads a model's inputs from one file or from several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tosa_mx.formats import MX
from tosa_mx.ir import SCALE_SUFFIX
from tosa_mx.numerics import Tensor
from tosa_mx.support.limits import MAX_TENSOR_BYTES
from tosa_mx.tensor_files.catalogue import list_entries
from tosa_mx.tensor_files.containers import NPY, npz
from tosa_mx.tensor_files.fitting import Wanted, array_names, fit_arrays
from tosa_mx.tensor_files.lowered import as_lowered, needs_originals, originals_of
from tosa_mx.tensor_files.scales import Pairing, pair_arrays
from tosa_mx.tensor_files.shards import Checkpoint, open_checkpoint
from tosa_mx.tensor_files.stored import Stored
from tosa_mx.tensor_files.unused_scales import arrays_taken, is_decoded, require_scales_used


def read_inputs(
    path: Path,
    wanted: Sequence[Wanted],
    max_bytes: int = MAX_TENSOR_BYTES,
    others: Sequence[Wanted] = (),
    *,
    allow_overflow: bool = False,
) -> list[Tensor]:
    """Read the wanted tensors from one file. `others` are inputs that the model gets from elsewhere."""
    with open_checkpoint(path) as checkpoint:
        if checkpoint.container is NPY and len(wanted) == 1:
            wanted = [replace(wanted[0], names=(path.stem,))]
        if needs_originals(wanted, checkpoint.arrays.get):
            before = originals_of(wanted), max_bytes, originals_of(others)
            return as_lowered(read_inputs(path, *before, allow_overflow=allow_overflow), wanted)
        pairing = pair_arrays(checkpoint, None, max_bytes)
        arrays = _arrays_for(checkpoint, pairing, wanted)
        taken = arrays_taken(arrays, [*wanted, *others])
        for item in wanted:
            name, element = array_names(arrays, item)[0], item.type.element
            if name in arrays and is_decoded(arrays[name], element) and pairing.lacks_scales(name, taken):
                raise arrays[name].place.error(f"cannot be read as {element}: {pairing.scale_problems[name]}")
        tensors = fit_arrays(arrays, wanted, path, max_bytes, allow_overflow=allow_overflow)
        require_scales_used(arrays, pairing.companions, wanted, taken)
        return tensors


def _arrays_for(checkpoint: Checkpoint, pairing: Pairing, wanted: Sequence[Wanted]) -> dict[str, Stored]:
    """Return the file's arrays, with each wanted MX tensor also under the names `x` and `x_scale`.

    A tensor is left as it is if the model takes its scales as a separate input.
    """
    arrays, names = dict(checkpoint.arrays), {name for item in wanted for name in item.names}
    for name, pair in pairing.pairs.items():
        if name in arrays and pair.name in names and pair.scales.place.name not in names:
            arrays[pair.name] = replace(pair.values, recorded=pair.type)
            arrays[pair.name + SCALE_SUFFIX] = pair.scales
    return arrays


def read_npz(path: Path, wanted: Sequence[Wanted]) -> list[Tensor]:
    with npz.open_contents(path, [each.type.element for each in wanted]) as contents:
        return fit_arrays(contents.arrays, wanted, path, MAX_TENSOR_BYTES)


def read_given_inputs(
    wanted: Sequence[Wanted],
    own_files: Mapping[int, Path],
    common_file: Path | None,
    max_bytes: int,
    *,
    may_lack_some: bool,
    allow_overflow: bool = False,
) -> dict[int, Tensor]:
    """Return the inputs that the files give, by position.

    The common file must hold every input that has no file of its own, unless it `may_lack_some`.
    """
    if own_files or may_lack_some:
        wanted = _with_scales_apart(wanted)
    read = partial(read_inputs, max_bytes=max_bytes, others=wanted, allow_overflow=allow_overflow)
    given = {
        index: read(path, [_as_named_in(path, wanted[index], max_bytes)])[0]
        for index, path in own_files.items()
    }
    if common_file is None:
        return given
    rest = [index for index in range(len(wanted)) if index not in given]
    if may_lack_some:
        arrays, tensors = _names_in(common_file, max_bytes)
        # If it holds none, all are asked of it, so that the error says what it has.
        rest = [index for index in rest if (arrays | tensors).intersection(wanted[index].every_name)] or rest
    return given | dict(zip(rest, read(common_file, [wanted[index] for index in rest]), strict=True))


def _with_scales_apart(wanted: Sequence[Wanted]) -> Sequence[Wanted]:
    """Mark the inputs whose scales the model may take as a separate input, perhaps from another file.

    The deprecated operators take codes and scales in that way.
    """
    elements = {item.type.element for item in wanted}
    apart = [format for format, block in MX.items() if block.scale in elements]
    return [replace(item, scales_come_apart=item.type.element in apart) for item in wanted]


def _as_named_in(path: Path, item: Wanted, max_bytes: int) -> Wanted:
    """Return the input under the name of the file's only tensor, unless an array has the input's own name."""
    arrays, tensors = _names_in(path, max_bytes)
    if len(tensors) == 1 and arrays.isdisjoint(item.names):
        return replace(item, names=tuple(tensors))
    return item


def _names_in(path: Path, max_bytes: int) -> tuple[set[str], set[str]]:
    """Return the names of a file's arrays, and the names of the tensors that those arrays form."""
    with open_checkpoint(path) as checkpoint:
        return set(checkpoint.arrays), set(list_entries(checkpoint, max_bytes, None))
