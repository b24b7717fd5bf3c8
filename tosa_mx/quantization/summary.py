"""What quantising did, and what it left."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tosa_mx.formats import BlockFormat
from tosa_mx.support.diagnostics import clip, counted, printable

_SHOWN = 5  # how many reasons an error gives


class Left(NamedTuple):
    name: str  # of the operation's result
    operator: str
    reason: str


@dataclass
class Summary:
    block: BlockFormat
    layers: int = 0  # matrix products and convolutions
    quantized: int = 0
    left: list[Left] = field(default_factory=list)
    float_bytes: int = 0  # of the weights that were quantised
    block_scaled_bytes: int = 0
    casts: int = 0  # of activations

    def reasons(self) -> list[str]:
        return [
            printable(f"left {clip(name, 200)} ({operator}) alone: {reason}")
            for name, operator, reason in self.left
        ]

    def why_none(self) -> str:
        """Return, in one line, why no layer was quantised."""
        if not self.left:
            return "it has no matrix product or convolution"
        shown = [f"{clip(name, 200)} ({operator}): {reason}" for name, operator, reason in self.left[:_SHOWN]]
        more = [f"and {len(self.left) - _SHOWN} more"] if len(self.left) > _SHOWN else []
        return "; ".join(shown + more)

    def total(self) -> str:
        layers = counted(self.layers, "layer")
        line = f"quantised {self.quantized} of {layers} to block-scaled {self.block.value}"
        if not self.float_bytes:
            return line
        return f"{line}; their weights went from {self.float_bytes:,} to {self.block_scaled_bytes:,} bytes"
