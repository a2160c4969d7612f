"""Turbines and their governors."""
