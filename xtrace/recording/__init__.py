"""Takes captures from inside a JAX or PyTorch/XLA program. Importing this imports neither."""

from xtrace.recording.annotator import Annotator, annotate
from xtrace.recording.errors import RecordingError, RecordingWarning
from xtrace.recording.recorder import Recording, record

__all__ = ["Annotator", "Recording", "RecordingError", "RecordingWarning", "annotate", "record"]
