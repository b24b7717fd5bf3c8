"""The lark grammar, installed as `tosa_mx.grammar`."""
