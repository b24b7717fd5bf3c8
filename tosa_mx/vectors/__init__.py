"""Conformance vectors: making them, and judging and diagnosing what an implementation made of them."""
