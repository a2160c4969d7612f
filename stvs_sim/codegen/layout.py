"""The table through which the generated kernels and the integrator talk. A row holds one value a lane."""

# `advance` takes half a step, `current` adds the currents that depend on the voltage, `observe` stores signals.
KERNELS = ("advance", "current", "observe")

# The first rows describe the step.
STEP = 0  # s; 0 in a lane that is switching, or at rest
SECOND_STAGE = 1  # 0 in the first half of a step, 1 in the second
HEADER_ROWS = 2

# Then come BUS_ROWS rows for each bus. The integrator writes its voltage:
MAGNITUDE, COSINE, SINE = 0, 1, 2
# Devices add what they inject, SOURCE - (CONDUCTANCE + j SUSCEPTANCE) V + CURRENT, where only the last
# term may depend on the voltage V:
SOURCE_REAL, SOURCE_IMAG, CONDUCTANCE, SUSCEPTANCE, CURRENT_REAL, CURRENT_IMAG = 3, 4, 5, 6, 7, 8
BUS_ROWS = 9
