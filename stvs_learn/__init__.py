"""Trajectories -> labels -> windows -> models -> verdicts."""
