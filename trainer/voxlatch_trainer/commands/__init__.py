"""The commands. Each parses its options, calls `admin` or `enrollment`, and prints the result.

They import those packages only when they run, so that `--help` is fast.
"""
