"""From per-unit frames to verdicts: checking channels, finding faults, the prediction, and what was then measured."""
