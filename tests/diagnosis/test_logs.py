import gzip
import json
import os
import re
import textwrap

import pytest

import xtrace
from xtrace.diagnosis.checks import logs

LOGS = {
    "device-busy": "step 0\nRuntimeError: TPU initialization failed: open(/dev/vfio/0): Device or resource busy\n",
    "p2p-unsupported": "F0 shape.h:1] Check failed: has_layout()\n  @ 0x1 xla::gpu::EmitRecvThunk()\n",
    "runtime-crash": "Fatal signal SIGSEGV\n#0 0x1 in consume ()\n#1 0x2 in nrt_execute ()\n",
    "transfer-hang": "#1 in tsl::BlockUntilReady(x)\n#2 in Client::TransferFromDevice(x)\n",
    "no-events-collected": "No trace event is collected after 2 attempt(s).\n",
    "no-profiler": "W profiler.cpp:1] Profiler API not found for PJRT plugin\n",
    "cupti-unavailable": "E cupti_tracer.cc:1] cuptiSubscribe: CUPTI_ERROR_INSUFFICIENT_PRIVILEGES\n",
    "neuron-unavailable": "ERROR NRT:nrt_allocate_neuron_cores NeuronCore(s) not available - Requested:2\n",
}
FORMS = {
    "plain": str.encode,
    "repeated": lambda text: text.encode() * 3,
    "json": lambda text: json.dumps({"log": text}).replace("/", "\\/").encode(),
    "wrapped": lambda text: "\r\n".join(textwrap.wrap(text, 7)).encode(),
    "interleaved": lambda text: "".join(
        f"[0] {line}\n[1] loss 2\n" for line in text.splitlines()
    ).encode(),
    "from a web page": lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    "coloured": lambda text: text.replace(" ", "\x1b[0m \x1b[1;31m").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("code", LOGS)
def test_each_cause_is_found_once_in_any_form(tmp_path, code, form):
    (tmp_path / "log").write_bytes(FORMS[form](LOGS[code]))
    assert [finding.code for finding in logs.check_logs([str(tmp_path / "log")])] == [code]


@pytest.mark.parametrize("shift", range(0, 100, 9))
def test_a_match_across_chunks_has_its_line_number(tmp_path, monkeypatch, shift):
    monkeypatch.setattr(logs, "_CHUNK_BYTES", 200_000)
    (tmp_path / "log").write_text("x" * shift + "loss 1.25\n" * 39_990 + LOGS["device-busy"])
    (finding,) = logs.check_logs([str(tmp_path / "log")])
    assert "line 39992: RuntimeError: TPU initialization failed" in finding.message


def test_harmless_lookalikes_match_nothing(cli):
    text = "rm: '/mnt': Device or resource busy\nMetric: TransferFromDeviceTime\nnrt_execute took 3 ms\n"
    result = cli("check", "--log", "-", input=text)
    assert (result.exit_code, result.stdout.strip()) == (0, "No findings.")


def test_the_log_explains_a_folder_without_captures(tmp_path, cli):
    (tmp_path / "run.log").write_text(LOGS["no-events-collected"])
    result = cli("check", tmp_path, "--log", tmp_path / "run.log")
    assert result.exit_code == 1
    assert "no-events-collected" in result.stdout
    assert "holds no capture" in result.stderr
    assert cli("check", "--log", tmp_path / "absent.log").exit_code == 2


@pytest.mark.parametrize(
    "text",
    [
        "ABORTED: Internal error when accessing libtpu multi-process lockfile.",
        "libtpu.so already in use by another process.",
    ],
)
def test_a_busy_tpu_may_be_a_stale_lock_file(tmp_path, text):
    (tmp_path / "log").write_text(text)
    (finding,) = logs.check_logs([str(tmp_path / "log")])
    assert (finding.code, "/tmp/libtpu_lockfile" in finding.remedy) == ("device-busy", True)


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs what the shell's <() uses")
@pytest.mark.parametrize("form", ["plain", "gzip", "utf-16"])
def test_a_log_may_come_through_a_pipe(cli, form):
    data = FORMS[form](LOGS["no-profiler"])
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    results = cli("check", "--log", f"/dev/fd/{reader}"), cli("check", "--log", "-", input=data)
    os.close(reader)
    assert [(r.exit_code, "no-profiler" in r.stdout) for r in results] == [(1, True)] * 2


@pytest.mark.parametrize("rest", [" from worker-3:9012", ". Automatically retrying."])
def test_a_client_that_was_stopped_before_its_last_attempt(rest, tmp_path):
    (tmp_path / "run.log").write_text(f"W0101 No trace event is collected{rest}\n")
    assert [found.code for found in logs.check_logs([str(tmp_path / "run.log")])] == [
        "no-events-collected"
    ]


def test_each_log_of_the_corpus_has_the_finding_that_its_table_states(corpus):
    lines = (corpus / "logs/README.md").read_text(encoding="utf-8").splitlines()
    rows = [line.split("|")[1:3] for line in lines if line.startswith("| `")]
    stated = {
        name: re.findall("`(.+?)`", codes)
        for names, codes in rows
        for name in re.findall("`(.+?)`", names)
    }
    found = {log.name: logs.check_logs([str(log)]) for log in corpus.glob("logs/*.log")}
    assert {name: [each.code for each in own] for name, own in found.items()} == stated


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_a_stamp_never_joins_a_line_number_whatever_ends_the_line(corpus, tmp_path, line_end):
    log = (corpus / "logs/more/oom-hbm-stamped.log").read_bytes()
    (tmp_path / "job.log").write_bytes(log.replace(b"\n", line_end))
    assert "(net.py:12)" in xtrace.check(logs=[tmp_path / "job.log"]).findings[0].message
