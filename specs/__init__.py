"""Tables of facts about TOSA, installed as `tosa_mx.specs`."""
