"""Helpers that tests share, and the independent oracle."""
