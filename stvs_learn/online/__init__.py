"""Online assessment: PMU frames from a recording or a stream -> events -> verdicts."""

from stvs_learn.online.assessor import Assessment, Assessor, assess_recording
from stvs_learn.online.channel_map import ChannelMap
from stvs_learn.online.detector import Event, find_events
from stvs_learn.online.recordings import Recording, read_recording

__all__ = [
    "Assessment",
    "Assessor",
    "ChannelMap",
    "Event",
    "Recording",
    "assess_recording",
    "find_events",
    "read_recording",
]
