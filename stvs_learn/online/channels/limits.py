"""What files and streams alike must keep to."""

RATES = (10, 100_000)  # frames a second, in a file
STREAM_RATES = (10, 2000)
MAX_STEP_BACK = 1.0  # s: a frame may come late, but a longer step back is a clock that started again
