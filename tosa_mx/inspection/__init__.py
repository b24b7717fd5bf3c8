"""What `tosa-mx inspect` shows: a file's tensors, one block explained, and the formats compared."""
