"""What every other package needs: messages, errors, limits on input, and safe output files."""
