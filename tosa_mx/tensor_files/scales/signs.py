"""Finds the companions of quantised arrays: whatever may be their scales, zero points or code books.

Every library names these differently, so this module uses heuristics, and prefers a false alarm to a miss. A
false alarm leaves a tensor unconverted, with a reason. A miss would silently give wrong weights.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping

from tosa_mx.formats import BOOL, F8E8M0FNU, I16, I32, UI16, UI32, IntFormat, NumberFormat
from tosa_mx.tensor_files.elements import known_format
from tosa_mx.tensor_files.scales.names import (
    ORDINARY,
    OTHER_LAYER,
    PACKED,
    QUANTISATION,
    SCALE,
    Words,
    has_word,
    is_weight,
    mentions_scales,
    split_name,
    words_of,
)
from tosa_mx.tensor_files.scales.strays import find_strays, holds_narrow_codes
from tosa_mx.tensor_files.stored import Stored, is_coded


def find_companions(
    arrays: Mapping[str, Stored],
    scales_of: Mapping[str, str],
    settled: Collection[str],
    *,
    search_other_layers: bool = True,
) -> dict[str, list[str]]:
    """Return the companions of each array that has some.

    `scales_of` gives the scales that some arrays are known to have, and `settled` arrays are no companions.
    `search_other_layers` also searches other layers, by shape as well as by name.
    """
    # bitsandbytes can keep its packed codes in an array of any type, such as bf16.
    quantised = {name for name, array in arrays.items() if is_quantised(array) or f"{name}.absmax" in arrays}
    if not (quantised or scales_of or any(map(holds_narrow_codes, arrays.values()))):
        return {}
    search = _Search(arrays, quantised, {scales: [name] for name, scales in scales_of.items()})
    companions = defaultdict(list)
    for name in sorted(arrays, key=len):  # `w_scale` before `w_scale_2`, which then follows it
        if name not in search.owners and name not in settled:
            search.owners[name] = search.find_owners(name)
        for owner in search.owners.get(name, ()):
            companions[owner].append(name)
    for name, owners in find_strays(arrays, search.owners, list(companions)) if search_other_layers else ():
        for owner in owners:
            companions[owner].append(name)
    return {owner: list(dict.fromkeys(names)) for owner, names in companions.items()}


def is_quantised(array: Stored) -> bool:
    """Return whether the array has a narrow or unknown type, or integers in which codes could be packed."""
    format = known_format(array)
    if not isinstance(format, NumberFormat):
        return True
    return (format.bits <= 8 and format not in (BOOL, F8E8M0FNU)) or format in (I16, UI16, I32, UI32)


def holds_integers(array: Stored) -> bool:
    format = known_format(array)
    return isinstance(format, IntFormat) and not is_coded(format)


class _Search:
    def __init__(
        self, arrays: Mapping[str, Stored], quantised: set[str], owners: dict[str, list[str]]
    ) -> None:
        self.owners = owners  # of each array looked at so far
        self._arrays, self._quantised = arrays, quantised
        self._by_stem: dict[Words, list[str]] = defaultdict(list)
        self._quantised_in: dict[str, list[str]] = defaultdict(list)  # by module
        self._weights_in: dict[str, list[str]] = defaultdict(list)  # those of them named like weights
        for name in arrays:
            words = words_of(name)
            self._by_stem[words].append(name)
            if name in self._quantised:
                self._quantised_in[split_name(name)[0]].append(name)
                if is_weight(name):
                    self._weights_in[split_name(name)[0]].append(name)
                while len(words) > 1 and PACKED.fullmatch(words[-1]):  # quanto has `weight._data._data`
                    words = words[:-1]
                    self._by_stem[words].append(name)

    def find_owners(self, name: str) -> list[str]:
        """Return the quantised arrays of which this array may be a companion."""
        for rule in (self._by_longer_name, self._by_word_of_scale, self._by_module):
            if (found := rule(name)) is not None:
                # A companion's companion belongs to the same tensor.
                roots = (root for each in found for root in self.owners.get(each) or [each])
                return [root for root in dict.fromkeys(roots) if root != name and root in self._quantised]
        return []

    def _by_longer_name(self, name: str) -> list[str] | None:
        """Return the arrays whose names this name extends, such as `w` or `w_packed` for `w_scale`."""
        words = words_of(name)
        for length in range(len(words) - 1, 0, -1):
            named = [each for each in self._by_stem.get(words[:length], ()) if each != name]
            if found := named and self._possible_owners(name, words[length:], named):
                return found
        return None

    def _by_word_of_scale(self, name: str) -> list[str] | None:
        """Return the arrays that this name refers to once the word for "scale" is removed.

        For example, `fc.scale_weight`, `scales/fc.weight` and `scales.fc` all give `fc.weight`.
        """
        if not mentions_scales(name):
            return None
        rest = tuple(word for word in words_of(name) if not SCALE.fullmatch(word) and word != "inv")
        # Some keep them in a tree of their own, as in `quant_params/fc/scale`.
        starts = (0, 1, 2) if "quant" in split_name(name)[0] else (0,)
        stems = [(*rest[start:], *end) for start in starts for end in ((), ("weight",), ("kernel",))]
        return next((self._by_stem[stem] for stem in stems if stem in self._by_stem), None)

    def _by_module(self, name: str) -> list[str]:
        """Return the quantised arrays in this array's module, or in one around it, that it could belong to.

        For example, `fc.scales` gives `fc.qweight`, and `fc.quantizer.amax` gives `fc.weight`.
        """
        module, leaf = split_name(name)
        words = words_of(leaf)
        candidates = self._quantised_in if self._says_scales(name, words) else self._weights_in
        neighbours = [each for each in candidates.get(module, ()) if each != name]
        if not module:  # Sharing a file is weaker evidence than sharing a layer.
            if not (has_word(SCALE, words) or self._is_small_e8m0(name, neighbours)):
                return []
            neighbours = list(filter(self._may_be_codes, neighbours))
        while (
            not neighbours
            and module
            and self._says_scales(name, words)
            and f"{module}.weight" not in self._arrays
        ):
            module, inner = split_name(module)
            words = words_of(inner) + words
            neighbours = self._weights_in.get(module, []) if module else []
        return self._possible_owners(name, words, neighbours)

    def _possible_owners(self, name: str, own_words: Words, candidates: list[str]) -> list[str]:
        """Return the candidates of which the array could be a companion, given the words that it adds."""
        if has_word(OTHER_LAYER, own_words):
            return []
        if self._says_scales(name, own_words):
            return candidates
        if has_word(ORDINARY, own_words):
            return []
        # This is a name that we do not know, so the shape decides.
        return [each for each in candidates if self._may_be_codes(each) and self._is_smaller(name, each)]

    def _may_be_codes(self, name: str) -> bool:
        """Return whether a quantised array may need scales. Integers do only if they are named as weights."""
        return is_weight(name) or not holds_integers(self._arrays[name])

    def _says_scales(self, name: str, words: Words) -> bool:
        return has_word(QUANTISATION, words) or known_format(self._arrays[name]) is F8E8M0FNU

    def _is_small_e8m0(self, name: str, others: list[str]) -> bool:
        return known_format(self._arrays[name]) is F8E8M0FNU and any(
            self._is_smaller(name, each) for each in others
        )

    def _is_smaller(self, name: str, owner: str) -> bool:
        """Return whether the array has at most one element for every two of `owner`."""
        return 2 * math.prod(self._arrays[name].shape) <= math.prod(self._arrays[owner].shape)
