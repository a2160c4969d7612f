"""Online assessment: PMU frames from a recording or a stream -> events -> verdicts."""

from stvs_learn.online.assessment.assessor import Assessor, assess_recording
from stvs_learn.online.assessment.detector import Event, find_events
from stvs_learn.online.assessment.record import Assessment
from stvs_learn.online.channels.channel_map import ChannelMap
from stvs_learn.online.recordings import Recording, open_recording, read_recording

__all__ = [
    "Assessment",
    "Assessor",
    "ChannelMap",
    "Event",
    "Recording",
    "assess_recording",
    "find_events",
    "open_recording",
    "read_recording",
]
