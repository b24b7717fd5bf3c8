"""Decides which of a checkpoint's arrays are MX tensors, and which mean nothing without others."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tosa_mx.formats import F8E8M0FNU, I8, MX, NumberFormat
from tosa_mx.ir import SCALE_SUFFIX, OpaqueType
from tosa_mx.support.diagnostics import quoted, some_of
from tosa_mx.tensor_files.containers import GGUF
from tosa_mx.tensor_files.elements import known_format
from tosa_mx.tensor_files.scales import signs
from tosa_mx.tensor_files.scales.layouts import Pair, find_pair
from tosa_mx.tensor_files.scales.names import (
    bears_on_values,
    is_named_like_scales,
    is_surely_a_factor,
    mentions_scales,
)
from tosa_mx.tensor_files.scales.schemes import NVFP4, describe_scheme
from tosa_mx.tensor_files.shards import Checkpoint
from tosa_mx.tensor_files.stored import Stored, is_narrow

ASK_FOR_TYPE = "if they are codes, name their type with --from"


class Pairing(NamedTuple):
    """Which arrays belong together. Tensors that the file records as block-scaled are not among `pairs`."""

    pairs: dict[str, Pair]  # keyed by the name of the array of values
    companions: dict[str, list[str]]  # the possible scales of each array that cannot be decoded
    scale_problems: dict[str, str]  # why an array must not be converted by itself
    lacking_only_a_type: set[str]  # the integer arrays that --from would make MX tensors

    def lacks_scales(self, name: str, taken: Collection[str]) -> bool:
        """Return whether the array may have unseen scales, or surely has some that are not in `taken`."""
        if its := self.companions.get(name):
            has_scales = any(is_surely_a_factor(each, name) and bears_on_values(each, name) for each in its)
            return has_scales and not any(each in taken for each in its)
        if name not in self.scale_problems or is_named_like_scales(name):
            return False
        return not any(name in each for each in self.companions.values())


def pair_arrays(checkpoint: Checkpoint, bare_codes: NumberFormat | None, max_bytes: int) -> Pairing:
    search = _Search(checkpoint, bare_codes, max_bytes)
    pairs, companions = dict(search.pairs), {}
    scale_problems: dict[str, str] = {}
    lacking_only_a_type = set()
    # The libraries that write a configuration keep a layer's scales in that layer.
    found = signs.find_companions(
        search.arrays, search.scales_of, search.taken, search_other_layers=not search.is_declared
    )
    # Small integer arrays, such as a layer's settings, look quantised too. Taking the largest arrays first
    # makes each reason name the real weight.
    for name in sorted(found, key=lambda name: -math.prod(search.arrays[name].shape)):
        if reason := search.why_undecodable(name, found[name]):
            pairs.pop(name, None)
            companions[name] = search.separate_companions(name, found[name])
            could_take_a_type = not (name in scale_problems or is_narrow(known_format(search.arrays[name])))
            if could_take_a_type and search.needs_only_a_type(name, companions[name]):
                lacking_only_a_type.add(name)
            scale_problems.setdefault(name, reason)
            for each in companions[name]:
                role = "holds the scales of" if mentions_scales(each) else "goes with"
                scale_problems.setdefault(each, f"it {role} {quoted(name)}")
    unpaired = {name: array for name, array in checkpoint.arrays.items() if name not in search.taken}
    scale_problems = _unseen_scales(checkpoint, unpaired, bare_codes) | scale_problems
    return Pairing(pairs, companions, scale_problems, lacking_only_a_type)


class _Search:
    """Finds the MX tensors, in all the shards that can be seen."""

    def __init__(self, checkpoint: Checkpoint, bare_codes: NumberFormat | None, max_bytes: int) -> None:
        self._checkpoint, self._bare_codes, self._max_bytes = checkpoint, bare_codes, max_bytes
        self.arrays = {**checkpoint.arrays, **checkpoint.elsewhere}
        self.is_declared = checkpoint.configuration.declared_in is not None
        codes = bare_codes or checkpoint.configuration.packed_type
        self._recorded = {name for name, array in self.arrays.items() if array.is_recorded_as_scaled}
        self.scales_of = {name: name + SCALE_SUFFIX for name in self._recorded}
        self.taken = {*self._recorded, *self.scales_of.values()}
        self.pairs: dict[str, Pair] = {}
        for name in sorted(self.arrays, key=len):  # values before their scales
            if name in self.taken:
                continue
            pair = find_pair(name, self.arrays, codes, max_bytes, is_declared=self.is_declared)
            if pair and not self.taken & {pair.name, pair.scales.place.name}:
                self.pairs[name], self.scales_of[name] = pair, pair.scales.place.name
                self.taken |= {name, pair.name, pair.scales.place.name}

    def separate_companions(self, name: str, companions: Sequence[str]) -> list[str]:
        """Return the companions, less the scales that the file records as a part of this tensor."""
        return [each for each in companions if name not in self._recorded or each != self.scales_of[name]]

    def why_undecodable(self, name: str, companions: Sequence[str]) -> str | None:
        """Say why the array's companions keep it from being decoded, or return None if they do not."""
        is_gguf = self._checkpoint.container is GGUF  # In GGUF, a narrow type holds its own scales.
        if name in self._recorded and not is_gguf:
            return None  # We recorded its scales ourselves, so there is no doubt.
        own = self.scales_of.get(name)
        others = [each for each in companions if each != own and bears_on_values(each, name)]
        # Where a configuration vouches for the scheme, a small neighbour of unknown purpose raises no doubt.
        has_more = any(map(is_named_like_scales, others)) if self.is_declared else bool(others)
        if has_more or not (own or is_gguf):
            return self._why_not_applied(name, self.separate_companions(name, companions))
        if name in self.pairs and not self._are_here(name, self.scales_of[name]):
            place, whole = self.pairs[name].scales.place, self._checkpoint.whole
            advice = f"; give {whole} to read both" if whole else ""
            return f"its scales, {quoted(place.name)}, are in another shard, {place.path}{advice}"
        return None

    def _why_not_applied(self, name: str, companions: Sequence[str]) -> str:
        values = self.arrays[name]
        if self.needs_only_a_type(name, companions):
            if is_narrow(format := known_format(values)):
                return (
                    f"it is recorded apart from its scales, {some_of(companions)}; --from {format} joins them"
                )
            return f"it holds {'bytes' if values.format is I8 else 'unsigned integers'}; {ASK_FOR_TYPE}"
        if scheme := describe_scheme(values, [self.arrays[each] for each in companions]):
            return f"it has separate scales, {some_of(companions)}: {scheme}"
        has = "has" if any(map(mentions_scales, companions)) else "may have"
        return f"it {has} separate scales, {some_of(companions)}, which tosa-mx cannot apply"

    def needs_only_a_type(self, name: str, companions: Sequence[str]) -> bool:
        """Return whether --from would make the array and its companion an MX tensor."""
        return (
            self._bare_codes is None
            and name not in self.scales_of
            and self._are_here(name, *companions)
            and sum(bears_on_values(each, name) for each in companions) == 1
            and any(
                find_pair(name, self.arrays, format, self._max_bytes, is_declared=self.is_declared)
                for format in MX
            )
        )

    def _are_here(self, *names: str) -> bool:
        return all(name in self._checkpoint.arrays for name in names)


def keys_of_scales(checkpoint: Checkpoint) -> list[str]:
    """Return the metadata keys that may hold scales. GGUF has none: its scales are those of RoPE and such."""
    return [] if checkpoint.container is GGUF else list(filter(mentions_scales, checkpoint.metadata))


def _unseen_scales(
    checkpoint: Checkpoint, arrays: Mapping[str, Stored], bare_codes: NumberFormat | None
) -> dict[str, str]:
    """Return a reason for each array whose scales, or whose values, may be somewhere that we cannot read."""
    scale_problems = {}
    keys, declared_in = keys_of_scales(checkpoint), checkpoint.configuration.declared_in
    for name, array in arrays.items():
        format = known_format(array)
        has_own_scales = isinstance(format, OpaqueType) and checkpoint.container is GGUF and format != NVFP4
        if checkpoint.has_unseen_arrays and is_named_like_scales(name):
            scale_problems[name] = (
                "it may hold the scales of a tensor in another shard, and not all can be read"
            )
        elif checkpoint.has_unseen_arrays and signs.is_quantised(array) and not has_own_scales:
            scale_problems[name] = "it may have scales in another shard, and not all can be read"
        elif keys and signs.is_quantised(array):
            scale_problems[name] = f"it may have scales in the file's metadata, under {some_of(keys)}"
        elif (
            declared_in
            and is_narrow(format)
            and len(array.shape) > 1
            and format not in (bare_codes, F8E8M0FNU)
        ):
            advice = f"if it has none, pass --from {format}"
            scale_problems[name] = (
                f"{declared_in} calls it quantised, but its scales were not found; {advice}"
            )
    return scale_problems
