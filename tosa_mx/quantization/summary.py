"""The report of which layers were quantised, and why the others were not."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tosa_mx.formats import BlockFormat
from tosa_mx.support.diagnostics import clip, counted, printable

_MAX_REASONS_SHOWN = 5  # how many reasons an error gives


class Skipped(NamedTuple):
    name: str  # the name of the layer's result
    operator: str
    reason: str


@dataclass
class Summary:
    block: BlockFormat
    layers: int = 0  # matrix products and convolutions
    quantized: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    float_bytes: int = 0  # the original size of the weights that were quantised
    block_scaled_bytes: int = 0
    casts: int = 0  # the number of activations that were quantised by a cast

    def reasons(self) -> list[str]:
        return [
            printable(f"left {clip(name, 200)} ({operator}) alone: {reason}")
            for name, operator, reason in self.skipped
        ]

    def why_none(self) -> str:
        """Return, in one line, why no layer was quantised."""
        if not self.skipped:
            return "it has no matrix product or convolution"
        shown = [
            f"{clip(name, 200)} ({operator}): {reason}"
            for name, operator, reason in self.skipped[:_MAX_REASONS_SHOWN]
        ]
        if hidden := len(self.skipped) - len(shown):
            shown.append(f"and {hidden} more")
        return "; ".join(shown)

    def total(self) -> str:
        layers = counted(self.layers, "layer")
        line = f"quantised {self.quantized} of {layers} to block-scaled {self.block.value}"
        if not self.float_bytes:
            return line
        return f"{line}; their weights went from {self.float_bytes:,} to {self.block_scaled_bytes:,} bytes"
