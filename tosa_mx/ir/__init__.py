"""The immutable form of a model, which both readers produce."""
