"""Excitation systems, and the compensator of the voltage that they sense."""
