"""Whole sweeps: batches, workers, resuming and storage."""
