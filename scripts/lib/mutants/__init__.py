"""Plants leaks in copies of libraries, and grades unpin on them. See tests/mutants/README.md."""
