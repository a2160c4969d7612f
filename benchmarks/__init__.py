"""Timings of each feature through the interfaces that users call. Run `python -m benchmarks --help`."""
