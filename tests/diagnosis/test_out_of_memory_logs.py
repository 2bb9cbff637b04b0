"""The finding `out-of-memory`, from the forms of the TPU's and the GPU's messages."""

import json
import textwrap

import pytest

import xtrace
from xtrace.diagnosis.checks import logs

LISTED = """\
RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm. Used 19.50G of 15.48G hbm.
Program hbm requirement 18.00G:
    global            20.0K
  Largest program allocations in hbm:
  1. Size: 8.00G
     Operator: op_name="jit(f)/jvp(Net)/pool/reduce" source_file="pool.py" source_line=7
     Shape: f32[2048,8192,16]{2,1,0:T(8,128)}
     Unpadded size: 1.00G
     ==========================
  2. Size: 512.00M
     Shape: bf16[256,1048576]{1,0:T(8,128)(2,1)}
     Unpadded size: 512.00M
     ==========================
"""
FORMS = {
    LISTED: (
        "needs 19.5 GiB of HBM, and there is 15.48 GiB",
        "8 GiB of f32[2048,8192,16] in Net/pool (pool.py:7), of which 7 GiB is padding",
        "; 512 MiB of bf16[256,1048576].",
    ),
    "Ran out of memory in memory space vmem. Used 20.25M of 16.00M vmem.": (
        "needs 20.25 MiB of vmem, and there is 16 MiB",
        "smaller blocks",
    ),
    "Ran out of memory in memory space vmem while allocating on stack for %call.3 = f32[64,512]{1,0} "
    'custom-call(%p), metadata={op_name="jit(f)/Net/attn/pallas_call"}. Scoped allocation with size '
    "40.00M and limit 32.00M exceeded scoped vmem limit by 8.00M.": (
        "needs 40 MiB of vmem, and its limit is 32 MiB. It is f32[64,512] in Net/attn.",
    ),
    "RESOURCE_EXHAUSTED: Allocation (size=268435456) would exceed memory (size=134217728) :: "
    "#allocation2 [shape = 'u8[268435456]{0}', space=vmem, size = 0x10000000]": (
        "needs 256 MiB of vmem, and there is 128 MiB",
    ),
    "RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to allocate 2.00G. That was not "
    "possible. There are 310.50M free.": ("2 GiB more was asked for, and 310.5 MiB was free",),
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 3221225472 bytes.\nPeak buffers:\n"
    '\tBuffer 1:\n\t\tSize: 1.50GiB\n\t\tOperator: op_name="jit(f)/Net/head/dot_general"\n'
    "\t\tShape: f32[12288,32768]\n": ("3 GiB more", "1.5 GiB of f32[12288,32768] in Net/head"),
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 7.25GiB.": (
        "7.25 GiB more",
        "--xla_dump_to=dump --xla_dump_hlo_as_proto",
        "`xtrace memory dump`",
    ),
}


def findings(tmp_path, text):
    (tmp_path / "run.log").write_text(text)
    return xtrace.check(logs=str(tmp_path / "run.log")).findings


@pytest.mark.parametrize("spell", [str, json.dumps, lambda text: textwrap.fill(text, 37)])
@pytest.mark.parametrize("text", FORMS, ids=range(len(FORMS)))
def test_each_form_gives_its_totals_and_buffers(tmp_path, text, spell):
    (found,) = findings(tmp_path, spell(text))
    assert (found.code, found.severity) == ("out-of-memory", "error")
    for words in FORMS[text]:
        assert words in f"{found.message} {found.remedy}"


def test_a_list_that_the_end_of_a_chunk_cuts_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_CHUNK_BYTES", 300_000)
    (found,) = findings(tmp_path, "step done\n" * 29_990 + LISTED + LISTED)
    assert FORMS[LISTED][2] in found.message and "line 29991" in found.message


def test_an_allocator_that_does_without_is_no_error(tmp_path):
    warning = (
        "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0."
    )
    assert findings(tmp_path, warning) == []


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("oom-compile", "needs 33.75 GiB of HBM, and there is 15.75 GiB"),
        ("oom-hbm", "32 GiB of f32[4096,128,128,4] in Net/block_2/attn"),
        ("oom-gpu", "16 GiB more"),
    ],
)
def test_the_corpus_logs(corpus, name, words):
    (found,) = xtrace.check(logs=str(corpus / "logs" / f"{name}.log")).findings
    assert found.code == "out-of-memory" and words in found.message


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-02T14:07:31.204518Z ",
        "2026-03-02T14:07:31.204518123+01:00 stderr F ",
        "[2026-03-02 14:07:31,204] ",
        "14:07:31 ",
        "Mar  2 14:07:31 ",
        "1772460451.204 ",
        "[  812.204518] ",
        " 3: [rank3]: ",
    ],
)
@pytest.mark.parametrize("width", [1000, 23])
def test_a_stamp_on_each_line_changes_nothing(tmp_path, stamp, width):
    parts = [
        line[at : at + width] for line in LISTED.splitlines() for at in range(0, len(line), width)
    ]
    messages = []
    for lead in ("", stamp):
        (tmp_path / "run.log").write_text("".join(f"{lead}{part}\n" for part in ["start", *parts]))
        (found,) = xtrace.check(logs=str(tmp_path / "run.log")).findings
        messages.append(found.message[: found.message.index(": ", found.message.index(", line "))])
    assert messages[0] == messages[1] and "(pool.py:7)" in messages[0]
