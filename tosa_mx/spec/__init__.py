"""What the specification says, read from the tables in `specs/`."""
