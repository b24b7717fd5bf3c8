"""Lists the tensors in a file of any kind, when there is no model to give their types."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tosa_mx.formats import F32, UI8, BlockFormat, NumberFormat, value_format
from tosa_mx.ir import SCALE_SUFFIX, OpaqueType, TensorType
from tosa_mx.numerics import Tensor, format_of
from tosa_mx.support.diagnostics import quoted
from tosa_mx.support.errors import Error
from tosa_mx.support.limits import MAX_TENSOR_BYTES
from tosa_mx.tensor_files.containers import SAFETENSORS
from tosa_mx.tensor_files.elements import holds_codes
from tosa_mx.tensor_files.fitting import fit, readings
from tosa_mx.tensor_files.scales import Pair, Pairing, is_ours, pair_arrays
from tosa_mx.tensor_files.shards import Checkpoint, open_checkpoint
from tosa_mx.tensor_files.stored import UNSIGNED, VOID, Shape, Stored, TensorPlace, original_shape


@dataclass(frozen=True)
class ListedTensor:
    """A whole tensor in a file, which may be made of two arrays. It is not read until `load` is called.

    Its element type is opaque if tosa-mx has no such format. `load` then returns f32 if a library can decode
    the tensor, as for GGUF's Q8_0, and otherwise raises an error.
    """

    place: TensorPlace
    type: TensorType  # with a static shape
    load: Callable[[], Tensor]
    axis: int | None = None  # where the block axis stood before it was moved last
    is_readable: bool = True
    as_bytes: "ListedTensor | None" = None  # the same data undecoded, if the type is opaque
    damage: Error | None = None  # what `load` will raise, if the headers alone show it
    # Why it cannot be converted: it has scales that we cannot apply, or it holds such scales.
    scale_problem: str | None = None
    lacks_only_a_type: bool = False  # whether --from would join it with its scales
    companions: Sequence[str] = ()  # the tensors that may hold its scales
    # An MX tensor in another library's layout has its two arrays as parts, and a copy writes those.
    parts: Sequence["ListedTensor"] = ()
    # A glob may also match these names: that of a pair's values, or for a part, that of the whole tensor.
    aliases: Sequence[str] = ()
    must_keep_type: bool = False  # as in `Stored`

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def original_shape(self) -> Shape:
        """The shape that the tensor had before its block axis was moved last."""
        return original_shape(self.type.static_shape or (), self.axis)


@contextmanager
def open_tensors(
    path: Path, max_bytes: int = MAX_TENSOR_BYTES, bare_codes: NumberFormat | None = None
) -> Iterator[dict[str, ListedTensor]]:
    """List a file's tensors by name. They can be loaded until the block ends."""
    with open_checkpoint(path) as checkpoint:
        yield list_entries(checkpoint, max_bytes, bare_codes)


def list_entries(
    checkpoint: Checkpoint, max_bytes: int, bare_codes: NumberFormat | None, *, for_loader: bool = False
) -> dict[str, ListedTensor]:
    """List the tensors by name.

    `bare_codes` is the format of the codes in arrays whose type the file does not give. `for_loader` says
    that they will be written beside the checkpoint's configuration, whose loader expects the same layout.
    """
    arrays, pairing = checkpoint.arrays, pair_arrays(checkpoint, bare_codes, max_bytes)
    entries: dict[str, ListedTensor] = {}
    absorbed = {pair.scales.place.name for pair in pairing.pairs.values()}
    for name, array in arrays.items():
        if name in pairing.pairs:
            entries[name] = _list_pair(checkpoint, pairing.pairs[name], bare_codes, max_bytes, for_loader)
            continue
        type_ = array.recorded or _implied_type(array, _codes_in(name, pairing, bare_codes))
        scales = None
        if isinstance(type_.element, BlockFormat):
            scales = arrays.get(name + SCALE_SUFFIX)
            absorbed.add(name + SCALE_SUFFIX)
        entries[name] = _entry(
            array,
            scales,
            type_,
            max_bytes,
            scale_problem=pairing.scale_problems.get(name),
            lacks_only_a_type=name in pairing.lacking_only_a_type,
            companions=pairing.companions.get(name, ()),
        )
    return {entry.name: entry for name, entry in entries.items() if name not in absorbed}


def _list_pair(
    checkpoint: Checkpoint, pair: Pair, bare_codes: NumberFormat | None, max_bytes: int, for_loader: bool
) -> ListedTensor:
    """List a pair of arrays as one MX tensor, with `parts` if a copy must keep them as they are stored."""
    values, scales = (checkpoint.arrays[each.place.name] for each in (pair.values, pair.scales))
    configuration, layout = checkpoint.configuration, pair.layout
    # transformers holds gpt-oss's float experts with their last two axes swapped.
    is_swapped = for_loader and configuration.method == "mxfp4" and layout.row_per_block
    axis = len(pair.values.shape) - 2 if is_swapped and len(values.shape) > 2 else pair.values.axis

    def part(array: Stored, companions: Sequence[str]) -> ListedTensor:
        type_ = array.recorded or _implied_type(array, None)
        return _entry(array, None, type_, max_bytes, companions=companions, aliases=[pair.name])

    must_stay = for_loader and configuration.declared_in is not None
    # In a folder, gpt-oss's names stay, as the configuration tells a loader to look for them.
    is_renamed = layout.row_per_block and checkpoint.container is SAFETENSORS and not checkpoint.folder
    is_named_by_user = bare_codes is value_format(pair.type.element)
    copy_has_our_layout = (is_ours(layout, scales) and not must_stay) or is_renamed or is_named_by_user
    return replace(
        _entry(pair.values, pair.scales, pair.type, max_bytes),
        place=TensorPlace(values.place.path, pair.name),
        axis=axis,
        aliases=[values.place.name],
        parts=() if copy_has_our_layout else [part(values, [scales.place.name]), part(scales, [])],
    )


def _entry(
    values: Stored, scales: Stored | None, type_: TensorType, max_bytes: int, **fields: Any
) -> ListedTensor:
    """List arrays as a tensor of this type. `fields` are those of `ListedTensor` that the arrays lack."""
    raw, damage = values.as_bytes, None
    try:
        if values.recorded is not None:
            _require_as_recorded(values, scales, values.recorded)
    except Error as error:
        damage = error
    return ListedTensor(
        values.place,
        type_,
        partial(_load, values, scales, type_, max_bytes, damage),
        values.axis,
        values.is_readable,
        None if raw is None else _entry(raw, None, _implied_type(raw, None), max_bytes),
        damage,
        must_keep_type=values.must_keep_type,
        **fields,
    )


def _codes_in(name: str, pairing: Pairing, bare_codes: NumberFormat | None) -> NumberFormat | None:
    """Return the type that --from gives to this array's codes, or None if --from does not apply to it.

    It does not apply to the scales of an unsupported scheme. It applies to that scheme's values only if each
    code fills whole bytes, since their packing is unknown.
    """
    fills_bytes = bare_codes is not None and bare_codes.bits >= 8
    applies = name not in pairing.scale_problems or (name in pairing.companions and fills_bytes)
    return bare_codes if applies else None


def _implied_type(array: Stored, bare_codes: NumberFormat | None) -> TensorType:
    """Return the type of an array that has no recorded type."""
    if bare_codes is not None and array.format in (*UNSIGNED, VOID) and holds_codes(array, bare_codes):
        return TensorType(array.shape, bare_codes)
    return TensorType(array.shape, UI8 if array.format is VOID else array.format)


def _require_as_recorded(values: Stored, scales: Stored | None, type_: TensorType) -> None:
    """Raise an error if the arrays do not have the dtypes and shapes that their recorded type needs."""
    element, format = type_.element, value_format(type_.element)
    assert isinstance(format, NumberFormat)
    if not (holds_codes(values, format) or values.format is format_of(format.storage)):
        raise values.place.error(f"is recorded as {type_}, but the file holds {values.describe()}")
    if not isinstance(element, BlockFormat):
        scales = None
    elif scales is None:
        name = quoted(values.place.name + SCALE_SUFFIX)
        raise values.place.error(f"is recorded as block-scaled, but its scales, {name}, are missing")
    elif not holds_codes(scales, element.scale):
        raise scales.place.error(
            f"must hold a {element.scale} code for each {element.size} values; found {scales.describe()}"
        )
    readings(values, scales, type_, format)


def _load(
    values: Stored, scales: Stored | None, type_: TensorType, max_bytes: int, damage: Error | None
) -> Tensor:
    if damage:
        raise damage
    if isinstance(type_.element, OpaqueType):
        return Tensor(F32, values.load(max_bytes))
    if type_.element is UI8:
        return Tensor(UI8, values.load(max_bytes))
    return fit(values, scales, type_, max_bytes).tensor
