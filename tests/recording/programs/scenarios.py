"""Runs many scenarios in one process, because importing a framework takes seconds."""

import json
import os
import sys
import traceback
import warnings
from pathlib import Path

import xtrace

RANK = int(os.environ["RANK"])
FOLDER = Path(sys.argv[1])
_scenarios = []


def scenario(function):
    """`function` takes its logdir, and may return a dict of what it observed."""
    _scenarios.append(function)
    return function


def refusal(action):
    try:
        action()
    except xtrace.XtraceError as error:
        return str(error)
    return None


def run_all():
    for function in _scenarios:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                facts = function(FOLDER / function.__name__) or {}
            except Exception:
                facts = {"traceback": traceback.format_exc()}
        ours = [w for w in caught if w.category.__name__ == "RecordingWarning"]
        facts["warnings"] = [str(warning.message) for warning in ours]
        (FOLDER / f"{function.__name__}.{RANK}.json").write_text(json.dumps(facts))
