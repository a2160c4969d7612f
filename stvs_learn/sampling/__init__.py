"""Sweeps that spend their runs near the boundaries between the classes."""
