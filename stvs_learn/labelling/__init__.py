"""From trajectories to labels."""
