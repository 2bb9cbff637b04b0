"""Files behind URLs, through fsspec, which takes endpoints and keys from its usual places."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import islice
from typing import IO, Any, NamedTuple

from xtrace.base import cache_folder
from xtrace.base.errors import UnreadableError, XtraceError
from xtrace.base.urls import public_url, without_secrets

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)(://|::)")
_FILE_OR_FOLDER = re.compile(r"(?!\.\.?/?$)[^/?#:]+/?")
_EXTRAS = {"gs": "gcsfs", "gcs": "gcsfs", "s3": "s3fs", "s3a": "s3fs"}
BLOCK_BYTES = 256 << 10  # for a look into a file
_DOWNLOAD_BYTES = 16 << 20
_MOST_PAGES = 10_000
_TAGS = ("ETag", "etag", "generation", "Content-MD5", "Digest")  # as the stores call them


class RemoteFile(NamedTuple):
    name: str  # the URL without its secrets
    url: str
    size: int
    modified: float
    version: str  # differs after any change; empty if the store does not tell


def is_url(path: str) -> bool:
    return "://" in path and bool(_URL.match(path))


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        yield fsspec.core.url_to_fs(url)
    except (XtraceError, EOFError):
        raise
    except Exception as error:  # each store's client has exceptions of its own
        # They quote the whole URL, so they are left out of the traceback.
        raise _unreadable(url, error) from None


def _unreadable(url: str, error: Exception) -> UnreadableError:
    if isinstance(error, ImportError):
        package = _EXTRAS.get(url.partition(":")[0])
        remedy = f"Run `pip install {package}`." if package else f"{error}."
        return UnreadableError(url, "no package for this kind of URL is installed", remedy)
    if isinstance(error, FileNotFoundError):
        has_secrets = public_url(url) != url  # fsspec reports a web server's refusal in this way
        remedy = "Check the URL, and that its password or signature still holds."
        cause = "there is no such file or folder"
        return UnreadableError(url, cause, remedy if has_secrets else "Check the URL.")
    cause = f"it cannot be read ({' '.join(without_secrets(str(error), url).split())})"
    return UnreadableError(url, cause, "Check the URL and your credentials.")


@contextmanager
def open_url(url: str) -> Iterator[IO[bytes]]:
    with _reaching(url) as (store, path), store.open(path, "rb", block_size=BLOCK_BYTES) as file:
        yield file


def download(url: str, file: IO[bytes]) -> None:
    for chunk in _download_chunks(url):
        file.write(chunk)  # out here, so that a full disk is not blamed on the store


def _download_chunks(url: str) -> Iterator[bytes]:
    # Not every web server can send parts of a file. With blocks of 0, fsspec asks for it whole.
    block_size = 0 if _is_web(url) else _DOWNLOAD_BYTES
    with _reaching(url) as (store, path), store.open(path, "rb", block_size=block_size) as file:
        while chunk := file.read(_DOWNLOAD_BYTES):
            yield chunk


def list_url(url: str) -> tuple[list[RemoteFile], bool]:
    """The files at or under `url`, and whether it names a single file."""
    with _reaching(url) as (store, path):
        store.invalidate_cache()
        info = store.info(path)
        # Some servers call every file a page, so one without links is left to its content.
        if _is_web(url) and _is_page(info) and (linked := sorted(_linked_files(store, path))):
            return linked, False
        if info["type"] == "file":
            return [_file(url, "", info)], True
        prefix = len(path.rstrip("/"))
        found = sorted(store.find(path, detail=True).items())
        return [_file(url.rstrip("/"), name[prefix:], entry) for name, entry in found], False


def _is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _is_page(info: dict[str, Any]) -> bool:
    return info.get("mimetype") == "text/html" and (info.get("size") or 0) < _DOWNLOAD_BYTES


def _linked_files(store: Any, root: str) -> Iterator[RemoteFile]:
    """A web server shows a folder as a page of links. Only those that lead further down count."""
    pages = [root.rstrip("/") + "/"]
    for page in islice(pages, _MOST_PAGES):  # it grows meanwhile
        try:
            links = store.ls(page, detail=False)
        except FileNotFoundError:
            continue
        for link in links:
            name = link.removeprefix(page)
            if link.startswith(page) and _FILE_OR_FOLDER.fullmatch(name):
                if name.endswith("/"):
                    pages.append(link)
                else:
                    with suppress(FileNotFoundError):
                        yield _file(link, "", store.info(link))


def _file(url: str, below: str, info: dict[str, Any]) -> RemoteFile:
    name, size = public_url(url) + below, info.get("size") or 0
    return RemoteFile(name, url + below, size, _modified(info), _version(info) if size else "")


def _version(info: dict[str, Any]) -> str:
    tags = [info[key] for key in _TAGS if info.get(key)]
    changed = _modified(info) or _stated_time(info.get("Last-Modified"))
    if not tags and not (changed and cache_folder.is_settled(round(changed * 1e3) * 10**6)):
        return ""
    return repr((tags, changed, info.get("created")))


def _stated_time(header: str | None) -> float:
    from email.utils import parsedate_to_datetime

    try:
        return parsedate_to_datetime(header or "").timestamp()
    except ValueError:
        return 0.0


def _modified(info: dict[str, Any]) -> float:
    for key in ("mtime", "LastModified", "created"):
        value = info.get(key)
        if isinstance(value, datetime):
            return value.timestamp()
        if isinstance(value, int | float):
            return float(value)
    return 0.0
