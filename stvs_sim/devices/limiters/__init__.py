"""Over-excitation limiters."""
