"""Showing results: plots, terminal text and the HTML report. Nothing here trains or scores."""
