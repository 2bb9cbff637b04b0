"""Turns HLO text into the protobuf that XLA would have written, so that there is one `Program`."""
