"""Messages are written with the command's options. Python's callers get its arguments instead."""

from __future__ import annotations

import re

from xtrace.base.patterns import lazy_pattern

_ARGUMENTS = {
    "--all": "fold=False",
    "--core": "select(core=)",
    "--expect-cores": "expect_cores=",
    "--fail-memory-over": "gate(memory=)",
    "--fail-over": "gate()",
    "--force": "force=True",
    "--jobs": "jobs=",
    "--names": "names=",
    "--old-run": "run=",
    "--tokens": "tokens=",
    "--peak-bandwidth": "peak_bandwidth=",
    "--peak-flops": "peak_flops=",
    "--program": "program=",
    "--run": "run=",
    "--series": "select(series=)",
    "--server-logdir": "server_logdir=",
    "--timeout": "timeout_s=",
    "--topology": "topology=",
}
_VALUE = r"(?P<number>\d+)|(?P<choice>auto|scopes|stack)|NAME|N"
# A whole command in backticks is for a shell, wherever it is quoted.
_OPTION = lazy_pattern(
    rf"`xtrace [^`]*`|(?<![^\s(`])(?P<option>{'|'.join(_ARGUMENTS)})(?![\w=/-])(?: (?:{_VALUE})\b)?"
)


def in_python(message: str, for_all: str = _ARGUMENTS["--all"]) -> str:
    """`pass expect_cores=2` for `pass --expect-cores 2`. `for_all` stands for `--all`."""

    def argument(found: re.Match[str]) -> str:
        if not (option := found["option"]):
            return found[0]
        value = f"{found['choice']!r}" if found["choice"] else found["number"] or ""
        return for_all if option == "--all" else _ARGUMENTS[option] + value

    return _OPTION.sub(argument, message)
