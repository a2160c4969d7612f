"""The default engine: generated kernels step many scenarios at once."""
