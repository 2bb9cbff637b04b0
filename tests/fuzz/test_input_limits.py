"""Hostile sizes, each loaded in a process of its own that may grow by no more than 300 MB."""

import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest
from fuzz_mutations import nested, number, varint
from fuzz_seeds import JSONS, XSPACES, plane

from xtrace.base import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

MB = 1 << 20
OPENING = plane("/device:TPU:0", {})
# The limit on processor time only ends a hang: each case needs a small part of it.
CAPPED = """
import json, resource, sys
import pandas, pyarrow, xtrace.api.loading

xtrace.load(sys.argv[2], jobs=1).ops()  # so that lazy imports are not charged to the input
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (300 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    trace = xtrace.load(sys.argv[1], jobs=1)
except xtrace.XtraceError as error:
    print(json.dumps({"refused": str(error)}))
else:
    tables = {name: trace.table(name) for name in xtrace.TABLES}
    repr(trace)
    findings = " ".join(tables["findings"].message)
    print(json.dumps({"modules": tables["modules"].module.tolist(), "findings": findings}))
"""


@pytest.fixture
def capped(tmp_path):
    def load(data, name="host.xplane.pb"):
        paths = tmp_path / name, tmp_path / "warm-up.xplane.pb"
        for path, content in zip(paths, (data, XSPACES["tpu"]), strict=True):
            path.write_bytes(content)
        done = subprocess.run(
            [sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-2000:]
        assert "fit in memory" not in done.stdout
        return json.loads(done.stdout)

    return load


def zeros(file, size):
    file.write(OPENING)
    for _ in range(size // MB):
        file.write(bytes(MB))


def tpu_with(names=(), texts=()):
    """A TPU core that runs one op for each `tf_op` name, and one for each HLO text."""
    kinds = {f"%op.{n} = f32[] add()": {"tf_op": name} for n, name in enumerate(names)}
    kinds |= {f"%op.{n} = {text}": {"tf_op": "a/b:"} for n, text in enumerate(texts)}
    ops = [(kind, 2 * n, 1, {}) for n, kind in enumerate(kinds)]
    return plane("/device:TPU:0", {"XLA Ops": ops}, kinds)


@pytest.mark.parametrize("layers", [1, 2])
def test_gzip_bomb(capped, layers):
    buffer = io.BytesIO()
    with gzip.GzipFile(fileobj=buffer, mode="wb") as file:
        zeros(file, 16 * MB)
    bomb = buffer.getvalue() * 64  # gzip members may follow one another
    outcome = capped(gzip.compress(bomb) if layers == 2 else bomb, "host.xplane.pb.gz")
    assert "unpacks past the limit" in outcome["refused"]


@pytest.mark.parametrize(
    ("method", "size", "cause"),
    [(zipfile.ZIP_DEFLATED, 320, "unpacks past"), (zipfile.ZIP_BZIP2, 1, "deflate")],
)
def test_zip_bomb(capped, method, size, cause):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as zipped, zipped.open("h.xplane.pb", "w") as file:
        zeros(file, size * MB)
    assert cause in capped(buffer.getvalue(), "logs.zip")["refused"]


def tar_header(kind, size):
    entry = tarfile.TarInfo("host.xplane.pb")
    entry.type, entry.size = kind, size
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_tar_entry_that_claims_gigabytes(capped, kind, packed):
    archive = tar_header(kind, 4 << 30) + OPENING.ljust(1024, b"\0")
    if packed:
        archive = gzip.compress(archive) + gzip.compress(bytes(16 * MB)) * 32
    assert "archive is broken" in capped(archive, "logs.tar")["refused"]


def test_tar_with_endless_long_names(capped):
    archive = (tar_header(tarfile.GNUTYPE_LONGNAME, 1) + bytes(512)) * 5000
    assert "archive is broken" in capped(archive, "logs.tar")["refused"]


def test_xz_that_asks_for_a_huge_dictionary(capped):
    archive = tar_header(tarfile.REGTYPE, len(OPENING)) + OPENING.ljust(2048, b"\0")
    packed = bytearray(lzma.compress(archive, preset=0))
    packed[16] = 40  # the block header's dictionary size: 4 GiB
    packed[20:24] = zlib.crc32(packed[12:20]).to_bytes(4, "little")
    assert "cannot be unpacked" in capped(bytes(packed), "logs.tar.xz")["refused"]


def test_archive_with_too_many_members(capped):
    archive = tar_header(tarfile.REGTYPE, 0) * (limits.MAX_ARCHIVE_MEMBERS + 1)
    assert "members" in capped(gzip.compress(archive, 1), "logs.tgz")["refused"]


@pytest.mark.parametrize("length", [2**31, 2**40, 2**63, 2**64 - 1])
def test_length_fields_past_the_end(capped, length):
    def claim(field):
        return varint(field << 3 | 2) + varint(length) + b"x"

    name = nested(2, "/device:TPU:7")
    broken = [nested(1, name, claim(3)), nested(1, name, nested(4, claim(2))), claim(1)]
    broken.insert(0, nested(1, name, nested(3, nested(2, "XLA Ops"), nested(4, claim(4)))))
    outcome = capped(tpu_with(["Net/add:"]) + b"".join(broken))
    assert outcome["modules"] == ["Net"]
    assert "cut off" in outcome["findings"] and "TPU:7" in outcome["findings"]


def test_too_many_planes(capped):
    assert "planes" in capped(OPENING * (limits.MAX_PLANES + 2))["refused"]


def test_too_many_lines(capped):
    lines = nested(3) * (limits.MAX_LINES_PER_PLANE + 1)
    assert "lines" in capped(nested(1, nested(2, "/device:TPU:0"), lines))["refused"]


def test_many_lines_with_many_stat_names(capped):
    names = ["hlo_op", *(f"s{n}" for n in range(200_000))]
    stats = (nested(5, number(1, n), nested(2, nested(2, name))) for n, name in enumerate(names))
    lines = nested(3, nested(4, number(3, 5))) * 5000
    assert capped(nested(1, nested(2, "/device:GPU:0"), lines, *stats))["modules"] == ["(unscoped)"]


def test_deeply_nested_json(capped):
    deep = b'{"ph":"X","other":' + b"[" * MB + b"]" * MB + b"}"
    outcome = capped(JSONS["tpu"].replace(b"[{", b"[" + deep + b",{", 1), "host.trace.json")
    assert "JSON is broken" in outcome["refused"]


def test_deeply_nested_hlo_shape(capped):
    shape = b""
    for _ in range(5000):
        shape = nested(4, shape)
    proto = nested(1, nested(3, nested(2, nested(1, "fusion.1"), nested(3, shape))))
    hlo = plane("/host:metadata", {}, {"jit_step(7)": {"Hlo Proto": proto}})
    assert "HLO of jit_step(7) is broken" in capped(XSPACES["tpu"] + hlo)["findings"]


def test_long_and_deep_names_are_cut(capped):
    names = ["a/" * MB, "b" * 2 * MB + "/add:", "jvp(" * MB + ")" * MB, "c/d;" * MB]
    modules = capped(tpu_with(names))["modules"]
    assert max(module.count("/") for module in modules) == limits.MAX_NAME_DEPTH - 1
    assert max(map(len, modules)) <= limits.MAX_NAME_LENGTH


def test_many_levels_inside_one_transform(capped):
    levels = "/".join(chr(0x4E00 + n) for n in range(7000))
    members = ":".join(f"m{n}/psum" for n in range(100))
    modules = capped(tpu_with([f"transpose({levels})/({members}):"]))["modules"]
    assert modules[0] == chr(0x4E00)


def test_replica_groups_that_spell_a_million_devices(capped):
    sizes = range(limits.MAX_DEVICES - 200, limits.MAX_DEVICES + 2)
    texts = [f"f32[] all-reduce(f32[] %x), replica_groups=[{n},1]<=[{n}]" for n in sizes]
    assert "1048576" in capped(tpu_with(texts=texts))["findings"].replace(",", "")


def test_gzipped_stats_that_each_unpack_to_a_megabyte(capped):
    def kind(key):
        packed = zlib.compress(f"Net/{key}".encode().ljust(MB, b"a"))
        stat = nested(5, number(1, 1), nested(8, packed))
        return nested(4, number(1, key), nested(2, nested(2, f"op.{key}"), stat))

    keys = range(1, 400)
    events = (nested(4, number(1, key), number(2, 10 * key), number(3, 5)) for key in keys)
    tables = nested(5, number(1, 1), nested(2, nested(2, "tf_op"))), *map(kind, keys)
    line = nested(3, nested(2, "XLA Ops"), *events)
    assert capped(nested(1, nested(2, "/device:TPU:0"), line, *tables))["modules"] == ["Net"]
