"""Takes captures from inside a JAX or PyTorch/XLA program. Importing this imports neither."""

from xtrace.recording.annotator import Annotator, annotate
from xtrace.recording.errors import RecordingError, RecordingWarning
from xtrace.recording.recorder import Recording, record
from xtrace.recording.server import Server, start_server

__all__ = [
    "Annotator",
    "Recording",
    "RecordingError",
    "RecordingWarning",
    "Server",
    "annotate",
    "record",
    "start_server",
]
