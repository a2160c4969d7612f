"""COMTRADE (IEEE C37.111) records of 1991, 1999 and 2013, read in blocks."""

from stvs_learn.online.recordings.comtrade.record import Comtrade

__all__ = ["Comtrade"]
