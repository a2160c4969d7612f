"""ANDES's symbolic models -> Numba kernels that step a batch of scenarios at once."""
