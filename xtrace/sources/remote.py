"""Files behind URLs, through fsspec, which takes endpoints and keys from its usual places."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Any, NamedTuple

from xtrace.errors import UnreadableError, XtraceError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)(://|::)")
_EXTRAS = {"gs": "gcsfs", "gcs": "gcsfs", "s3": "s3fs", "s3a": "s3fs"}
_BLOCK_BYTES = 4 << 20


class RemoteFile(NamedTuple):
    url: str
    size: int
    modified: float


def is_url(path: str) -> bool:
    return "://" in path and bool(_URL.match(path))


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        yield fsspec.core.url_to_fs(url)
    except (XtraceError, EOFError):
        raise
    except ImportError as error:
        package = _EXTRAS.get(url.partition(":")[0])
        remedy = f"Run `pip install {package}`." if package else f"{error}."
        raise UnreadableError(
            url, "no package for this kind of URL is installed", remedy
        ) from error
    except FileNotFoundError as error:
        raise UnreadableError(url, "there is no such file or folder", "Check the URL.") from error
    except Exception as error:  # each store's client has exceptions of its own
        cause = f"it cannot be read ({' '.join(str(error).split())})"
        raise UnreadableError(url, cause, "Check the URL and your credentials.") from error


@contextmanager
def open_url(url: str) -> Iterator[IO[bytes]]:
    with _reaching(url) as (store, path), store.open(path, "rb", block_size=_BLOCK_BYTES) as file:
        yield file


def list_url(url: str) -> tuple[list[RemoteFile], bool]:
    """The files at or under `url`, and whether it names a single file."""
    with _reaching(url) as (store, path):
        store.invalidate_cache()
        info = store.info(path)
        if info["type"] == "file":
            return [RemoteFile(url, info.get("size") or 0, _modified(info))], True
        prefix = len(path.rstrip("/"))
        return [
            RemoteFile(url.rstrip("/") + name[prefix:], entry.get("size") or 0, _modified(entry))
            for name, entry in sorted(store.find(path, detail=True).items())
        ], False


def _modified(info: dict[str, Any]) -> float:
    for key in ("mtime", "LastModified", "created"):
        value = info.get(key)
        if isinstance(value, datetime):
            return value.timestamp()
        if isinstance(value, int | float):
            return float(value)
    return 0.0
