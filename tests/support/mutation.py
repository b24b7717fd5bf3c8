"""Measures a suite with mutants: each bug of the datapath, confined to one lane, sign, scale and so on.

The suite exposes such a mutant if the bug spoils a result that meets the condition. A random search, which
knows nothing of the suite, says which mutants can spoil a result at all.
"""

import numpy as np

from support import datapath
from tools.fault_coverage import search_trial, suite_trials
from tosa_mx.designs.codes import codes_of, tensor_of
from tosa_mx.designs.comparison import differences
from tosa_mx.formats import FloatFormat
from tosa_mx.numerics.tensor import Tensor


def buggy_result(conversion, operand, bug):
    codes = codes_of(operand).astype(np.int64).reshape(-1, conversion.lanes)
    scales = None if operand.scales is None else operand.scales.astype(np.int64).reshape(-1)
    results, scales = datapath.convert(conversion, codes, scales, bug)
    if scales is not None:
        scales = scales.reshape(*operand.shape[:-1], -1)
    return tensor_of(results.reshape(operand.shape), conversion.result, scales)


class Population:
    """Some trials as one, with the conditions that a mutant can be confined to."""

    def __init__(self, conversion, trials):
        self.conversion = conversion
        self.operand, self.expected = (self._joined(tensors) for tensors in zip(*trials, strict=True))
        source, codes = conversion.source, codes_of(self.operand).astype(np.int64)
        sign, magnitudes = codes >> source.bits - 1, codes & (1 << source.bits - 1) - 1
        lane = np.concatenate([np.arange(given.data.size) % 32 for given, _ in trials]).reshape(codes.shape)
        self.of_elements = {"lane": lane, "sign": sign, "lane and sign": 2 * lane + sign}
        if isinstance(source, FloatFormat):
            self.of_elements["input exponent"] = magnitudes >> source.fraction_bits
        if source.bits <= 8:
            self.of_elements["input code"] = codes
        if conversion.result.bits <= 8:
            self.of_elements["result code"] = codes_of(self.expected)
        self.of_blocks = {}
        if conversion.lanes > 1:
            per_row = [(given.data.size // 32, given.shape[-1] // 32) for given, _ in trials]
            place = np.concatenate([np.arange(count) % width for count, width in per_row])[:, None]
            scales = (self.expected if self.operand.scales is None else self.operand).scales
            self.of_blocks = {"scale": scales, "place in the row": place.clip(0, 2)}
            self.of_elements |= self.of_blocks
        if self.expected.scales is not None:
            top = magnitudes.argmax(axis=1)[:, None]
            self.of_blocks |= {"maximum's lane": top, "maximum's sign": np.take_along_axis(sign, top, axis=1)}

    def _joined(self, tensors):
        data = np.concatenate([each.data.reshape(-1, self.conversion.lanes) for each in tensors])
        scales = [each.scales.reshape(-1, 1) for each in tensors if each.scales is not None]
        return Tensor(tensors[0].element, data, np.concatenate(scales) if scales else None)

    def exposed(self, bug):
        """The conditions, with their values, under which the bug shows."""
        actual = buggy_result(self.conversion, self.operand, bug)
        wrong = differences(self.conversion, self.expected, actual)
        if actual.scales is None:
            return self._met(self.of_elements, wrong)
        wrong_scales = actual.scales != self.expected.scales
        return self._met(self.of_blocks, wrong_scales) | self._met(self.of_elements, wrong & ~wrong_scales)

    def _met(self, conditions, wrong):
        if not wrong.any():
            return set()
        found = {("anywhere", 0)}
        for condition, values in conditions.items():
            counts = np.bincount(np.broadcast_to(values, wrong.shape)[wrong])
            found |= {(condition, value) for value in np.flatnonzero(counts).tolist()}
        return found


def mutants(conversion, search_blocks):
    """Each mutant that can change a result, as (bug, condition, value, whether the suite exposes it)."""
    suite = Population(conversion, suite_trials(conversion))
    search = Population(conversion, [search_trial(conversion, search_blocks)])
    assert not suite.exposed((None, 0)) and not search.exposed((None, 0)), "the datapath itself is wrong"
    for bug in datapath.bugs(conversion):
        exposed = suite.exposed(bug)
        for condition, value in exposed | search.exposed(bug):
            yield bug, condition, value, (condition, value) in exposed
