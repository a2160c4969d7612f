"""Converters and their controls: the WECC generic models of PV, wind and battery plants."""
