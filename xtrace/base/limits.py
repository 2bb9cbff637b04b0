"""Bounds on input, all far above real use. Past them a file is refused or a value is cut."""

MAX_UNPACKED_BYTES = 64 << 30
MAX_JSON_BYTES = 4 << 30
MAX_BASELINE_BYTES = 256 << 20
# Captures compress 5 to 50 times; deflate itself stops near 1000.
MAX_COMPRESSION_RATIO = 500
RATIO_APPLIES_FROM_BYTES = 64 << 20
MAX_ARCHIVE_MEMBERS = 100_000
MAX_TAR_HEADER_BYTES = 1 << 20
MAX_PLANES = 10_000
MAX_RIEGELI_RECORDS = 50_000
MAX_RIEGELI_PLANES = 200_000  # in all records together
MAX_LINES_PER_PLANE = 100_000
MAX_FIELDS_PER_PLANE = 20_000_000
MAX_NAME_LENGTH = 16_384
MAX_NAME_DEPTH = 128
MAX_DEVICES = 1 << 20
# Of larger replica groups only the sizes are kept, so their wait time is unknown.
MAX_LISTED_DEVICES = 1 << 14
# 13 days from the capture's start, so that no sum of a start and a duration overflows.
MAX_TIME_PS = 1 << 60
# 20 hours for one event.
MAX_DURATION_PS = 1 << 56
MAX_PROGRAM_BYTES = 2**31 - 1  # of one protobuf message
MAX_HLO_TEXT_BYTES = 1 << 30
MAX_PIPED_BYTES = 1 << 30
MAX_TEXT_MODULES = 10_000  # in one file
# In one source, only so many files that are not named like captures are looked into.
MAX_SNIFFED_FILES = 2000
MAX_CALL_LEVELS = 64  # of computations in a program
