"""Times the reading of HLO text against XLA's own parser, and measures the estimate of memory.

python benchmarks/hlo_text.py speed MODULE.txt [MEGABYTES]
python benchmarks/hlo_text.py estimate FOLDER...

`speed` grows a module by calling renamed copies of it. `estimate` takes each optimized .hlo.pb in
the folders, and compares its peak with the estimate from its schedule alone.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from xtrace.hlo.buffers import estimate
from xtrace.hlo.buffers.replay import peak_of
from xtrace.hlo.program import Program
from xtrace.inputs.readers import wire
from xtrace.inputs.sources.listing import local_blob

XLA = "import sys; from jaxlib import _hlo; _hlo.hlo_module_from_text(open(sys.argv[1]).read())"
OURS = (
    "import gc, sys; from xtrace.hlo.text import modules; gc.disable(); "
    "modules.read(open(sys.argv[1], 'rb').read())"
)
PASS_FILES = 10_000


def grown(text, size):
    head, body = re.split(r"\n(?=%|ENTRY )", text, maxsplit=1)
    entry = re.search(r"^ENTRY (%\S+)", body, re.MULTILINE)
    listed = re.findall(r"= (\S+) parameter\((\d+)\)", body[entry.start() :])
    parameters = [f"  %p{n} = {shape} parameter({n})" for shape, n in listed]
    given = ", ".join(f"%p{n}" for n in range(len(listed)))
    result = re.search(r"ROOT \S+ = (.*?) [a-z-]+\(", body[entry.start() :])[1]
    parts, calls = [head.partition(",")[0] + ", is_scheduled=true\n" + head.partition("\n")[2]], []
    for copy in range(-(-size // len(body))):
        own = re.sub(r"%([\w.-]+)", rf"%\1.c{copy}", body).replace("ENTRY ", "")
        parts.append(re.sub(r'(op_name="[^/"]*/)', rf"\1part_{copy}/", own))
        calls.append(f"  %call{copy} = {result} call({given}), to_apply={entry[1]}.c{copy}")
    return "\n".join([*parts, "ENTRY %all {", *parameters, *calls, "}\n"])


def measure(label, *command):
    """CPU time, which depends little on what else the machine does."""
    environment = os.environ | {"XTRACE_CACHE": "0"}
    child = subprocess.Popen(
        [sys.executable, *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
    )
    _, status, usage = os.wait4(child.pid, 0)
    seconds, failed = usage.ru_utime + usage.ru_stime, "  FAILED" if status else ""
    print(f"{label:<44}{seconds:6.1f} s {usage.ru_maxrss / 1000:6.0f} MB{failed}")


def speed(module, megabytes="100"):
    text = Path(module).read_text()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.txt")
        path.write_text(grown(text, int(megabytes) * 10**6))
        print(f"{path.stat().st_size / 1e6:.0f} MB, {path.read_text().count(' = '):,} instructions")
        measure("XLA's parser", "-c", XLA, path)
        measure("xtrace's parser", "-c", OURS, path)
        measure("xtrace summarize", "-m", "xtrace_cli", "summarize", path)
        path.unlink()
        Path(folder, "module_0001.jit_f.after_optimizations.txt").write_text(text)
        measure("xtrace summarize, of the module as it is", "-m", "xtrace_cli", "summarize", folder)
        for number in range(PASS_FILES):
            Path(folder, f"module_0001.jit_f.{number:04}.all.after_a.before_b.txt").write_text(
                "HloModule f\n"
            )
        measure(
            f"the same among {PASS_FILES:,} files of passes",
            "-m",
            "xtrace_cli",
            "summarize",
            folder,
        )


def errors(*folders):
    found = []
    for path in sorted(
        p for folder in folders for p in Path(folder).rglob("*after_optimizations.hlo.pb*")
    ):
        encoded = bytes(local_blob(str(path)).open().data)
        module = next(wire.fields(encoded, 0, len(encoded)))
        bare = Program(encoded[: module.end])
        bare.add_buffers(estimate.assignment(bare))
        found.append(peak_of(bare).peak_bytes / peak_of(Program(encoded)).peak_bytes - 1)
        print(f"{found[-1]:+7.2%}  {path.parent}")
    print(
        f"{len(found)} programs: median {median(map(abs, found)):.2%}, from {min(found):+.1%} to {max(found):+.1%}"
    )


if __name__ == "__main__":
    {"speed": speed, "estimate": errors}[sys.argv[1]](*sys.argv[2:])
