"""No output holds a URL's password or signature, and the HTML report no absolute path."""

import base64
import gzip
import html
import http.server
import re
import shutil
import threading
import traceback
from functools import partial
from pathlib import Path

import pytest

import xtrace
from builders import job
from xspace_builder import Space
from xtrace.base.urls import public_url, without_secrets
from xtrace.inputs.sources.listing import list_source

PASSWORD, SIGNATURE = "hunter2pw", "c0ffeesig"
RUN = "logs/plugins/profile/2026_01_01_00_00_00"


def assert_clean(text):
    assert PASSWORD not in text
    assert SIGNATURE not in text


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that needs a password, and a capture and a log that need a signature."""
    pytest.importorskip("aiohttp")
    root = tmp_path_factory.mktemp("site")
    (root / RUN).mkdir(parents=True)
    for name, core in (("a", 0), ("b", 1)):
        space = job([core], host="", groups="{{0,1,2,3}}")
        (root / RUN / f"{name}.xplane.pb").write_bytes(space.to_bytes())
    (root / RUN / "cut.xplane.pb").write_bytes(b"\x0a\xff\xff")
    far = f"https://store/x?{'p' * 200}&sig={SIGNATURE}"
    (root / "run.log").write_text(
        f"reading {far} RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm\n"
    )
    login = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            if self.path.startswith("/download?"):
                self.path = f"/{RUN}/{self.path[-1]}.xplane.pb?{SIGNATURE}"
            if "broken" in self.path:
                return self.send_error(500)
            if SIGNATURE in self.path or self.headers["Authorization"] == login:
                return super().send_head()
            return self.send_error(403)

        def log_message(self, *_):
            pass

    handler = partial(Handler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(params=["password", "signature"])
def url(request, site):
    if request.param == "password":
        return f"http://me:{PASSWORD}@{site}/logs/"
    return f"http://{site}/{RUN}/a.xplane.pb?Expires=1&X-Goog-Signature={SIGNATURE}"


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:pw@host:8/a/b.pb?sig=1/2@3", "https://host:8/a/b.pb"),
        ("https://token@host/a", "https://host/a"),
        ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
        ("sftp://me:p@ss w?rd#@host/a", "sftp://host/a"),
        ("zip://*.pb::simplecache::HTTP://me:pw@h/a?s", "zip://*.pb::simplecache::HTTP://h/a"),
        ("https:/me:pw@host/a?sig", "https:/host/a"),
        ("http://[::1]:80/a@b", None),
        ("http://host:80/a@b", None),
        ("gs://bucket/run#1/a@2", None),
        ("abfs://container@account.dfs.core.windows.net/a", None),
        ("C:/logs/a@b?c", None),
        ("logs/me:pw@a?b", None),
    ],
)
def test_a_url_keeps_all_but_its_secrets(given, shown):
    assert public_url(given) == (shown or given)


def test_urls_in_a_sentence_and_pieces_of_one_are_found():
    said = "403, url='https://me:pw@h/a?sig=1'. See (http://h/b?c): why?"
    assert without_secrets(said) == "403, url='https://h/a'. See (http://h/b): why?"
    assert without_secrets("bad port 'ab cd'", "ftp://me:ab%20cd/e@h/") == "bad port '***'"


def test_no_command_prints_a_secret(url, cli):
    commands = [[name] for name in ("summarize", "advise", "memory", "check")]
    commands += [["table", name] for name in ("cores", "findings")]
    for command in (*commands, ["op", "fusion.1"], ["diff", url]):
        for form in ("text", "json", "csv", "markdown"):
            result = cli(*command, url, "--format", form)
            assert result.exit_code in (0, 1), result.stderr
            assert_clean(result.stdout + result.stderr)
    assert "a.xplane.pb" in cli("table", "cores", url, "--format", "csv").stdout


@pytest.mark.parametrize("to", ["html", "perfetto", "xplane", "csv", "parquet"])
def test_no_export_holds_a_secret(url, to, tmp_path):
    import pandas as pd

    xtrace.export(xtrace.load(url), to, tmp_path / "out")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files
    for path in files:
        data = path.read_bytes()
        if path.suffix == ".parquet":
            data += pd.read_parquet(path).to_csv().encode()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        assert_clean(f"{path} {data}")


def test_a_signed_file_is_named_as_the_plain_one_is(site):
    (core,) = xtrace.load(f"http://{site}/{RUN}/a.xplane.pb?sig={SIGNATURE}").cores().itertuples()
    assert (core.host, core.capture) == ("a", f"http://{site}/{RUN}/a.xplane.pb")


def test_files_that_differ_only_in_their_query_stay_apart(site):
    cores = xtrace.load([f"http://{site}/download?id={name}" for name in "aba"]).cores()
    assert cores.capture.tolist() == [f"http://{site}/download", f"http://{site}/download#2"]


def test_what_a_worker_may_log_has_no_secret(url):
    assert_clean(repr(list_source(url)))


def test_a_log_is_quoted_without_secrets(site, cli):
    result = cli("check", "--log", f"http://{site}/run.log?sig={SIGNATURE}")
    assert f"http://{site}/run.log, line 1: reading https://store/x RES" in " ".join(
        result.stdout.split()
    )
    assert_clean(result.stdout + result.stderr)


@pytest.mark.parametrize(
    "wrong",
    [
        "http://me:{password}@{site}/absent",
        "http://me:{password}@{site}/broken?sig={signature}",
        "http://me:{password}/x@{site}/a",
        "http://{site}/run.log?sig={signature}",
        "nosuch://me:{password}@{site}/a?sig={signature}",
        "zip://*::http://me:{password}@{site}/run.log?sig={signature}",
        " http://me:{password}@{site}/logs",
    ],
)
def test_no_error_or_traceback_holds_a_secret(wrong, site, cli):
    wrong = wrong.format(site=site, password=PASSWORD, signature=SIGNATURE)
    for source in (wrong, Path(wrong), [wrong, 3]):
        with pytest.raises(xtrace.XtraceError) as raised:
            xtrace.load(source)
        assert_clean(repr(raised.value) + "".join(traceback.format_exception(raised.value)))
    export = ["export", "absent", "--to", "csv", "-o", wrong]
    for misplaced in ([wrong], ["table", wrong, "absent"], export):
        result = cli(*misplaced)
        assert result.exit_code == 2
        assert_clean(result.stdout + result.stderr)


def page_text(trace, tmp_path):
    page = xtrace.export(trace, "html", tmp_path / "report.html", force=True).read_text("utf-8")
    return html.unescape(re.sub(r"</\w+>", "", page))


def test_the_report_shows_no_folder_above_the_captures(tmp_path):
    home = tmp_path / "Jane Doe" / "secret & co" / "logs"
    for rank in range(2):
        (folder := home / f"rank{rank}").mkdir(parents=True)
        (folder / "host.xplane.pb").write_bytes(job([rank], host=f"h{rank}").to_bytes())
    (home / "rank1/cut.xplane.pb").write_bytes(b"\x0a\xff\xff")
    (home / "plugins/profile/empty").mkdir(parents=True)
    for source in (home, f"file://{home}", home / "rank0/host.xplane.pb"):
        page = page_text(xtrace.load(source), tmp_path)
        assert not re.search(f"Jane|Doe|secret|{tmp_path.name}", page)
        assert "host.xplane.pb" in page
    page = page_text(xtrace.load(home), tmp_path)
    assert all(f"{name}.xplane.pb" in page for name in ("rank0/host", "rank1/host", "rank1/cut"))


@pytest.mark.parametrize(
    ("source", "kept"),
    [("/home/Jane Doe/net.py:12", "net.py:12"), (r"C:\Users\Jane Doe\net.py:12", "net.py:12")],
)
def test_the_report_shows_source_files_without_their_folders(source, kept, tmp_path):
    space = Space("host")
    space.tpu(0, 0).op("fusion.1", 0, 20, "jit(step)/Net/mlp/dot_general:", source=source)
    page = page_text(xtrace.load(space.to_bytes()), tmp_path)
    assert "Jane" not in page
    assert "jit(step)/Net/mlp/dot_general" in page
    assert f" · {kept}" in page


def test_the_report_of_a_dump_shows_no_folder(corpus, tmp_path):
    dump = shutil.copytree(corpus / "dumps/h100-fsdp", tmp_path / "Jane Doe/dump")
    for source in (dump, next(dump.glob("*after_optimizations.hlo.pb"))):
        assert not re.search(r"Doe|\s/\w+/", page_text(xtrace.load(source), tmp_path))
