"""The only code that touches ANDES's internals: it loads records, traces equations and drives the solver."""
