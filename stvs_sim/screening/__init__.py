"""Screening contingencies against recovery criteria: verdicts, margins and the report."""
