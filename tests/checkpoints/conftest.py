from tensor_files.conftest import save  # noqa: F401
