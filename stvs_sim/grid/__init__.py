"""Grids: reading them, adding loads and renewables, and finding their operating points."""
