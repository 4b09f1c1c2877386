"""The version of all of unpin. CMake and each pyproject.toml read it from here."""

__version__ = "0.2.0"
