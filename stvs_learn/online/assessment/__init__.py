"""From per-unit frames to verdicts: screening, finding faults, the prediction, and what was then measured."""
