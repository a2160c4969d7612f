"""The table through which the generated kernels and the integrator talk. A row holds one value a lane."""

# `predict` and `correct` are the two stages of a step.
# `current` adds the currents that depend on the voltage, `observe` stores signals.
KERNELS = ("predict", "correct", "current", "observe")

STEP = 0  # the row of the step, in s; 0 in a lane that is switching, or at rest
HEADER_ROWS = 1

# Then come BUS_ROWS rows for each bus. The integrator writes its voltage:
MAGNITUDE, COSINE, SINE = 0, 1, 2
# Devices add what they inject, SOURCE - (CONDUCTANCE + j SUSCEPTANCE) V + CURRENT, where only the last
# term may depend on the voltage V:
SOURCE_REAL, SOURCE_IMAG, CONDUCTANCE, SUSCEPTANCE, CURRENT_REAL, CURRENT_IMAG = 3, 4, 5, 6, 7, 8
BUS_ROWS = 9
