"""Recordings: tables and COMTRADE files, read into per-unit bus voltages."""

from stvs_learn.online.recordings.recording import Recording, RecordingFile, open_recording, read_recording

__all__ = ["Recording", "RecordingFile", "open_recording", "read_recording"]
