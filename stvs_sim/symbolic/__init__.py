"""Expression graphs: arithmetic, derivatives, and solving equations."""
