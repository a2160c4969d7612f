"""The reference engine: ANDES's own solver, one scenario at a time."""
