"""A URL as it may be shown: without the login before its host, and the signature in its query."""

from __future__ import annotations

import re
from urllib.parse import unquote

from xtrace.base.patterns import lazy_pattern

# `pathlib` leaves one slash of the two. A single letter would be a Windows drive.
_SCHEME = r"(?<![a-z0-9])[a-z][a-z0-9+]{1,30}:/{1,2}(?!/)"
_USUAL_LOGIN = r"[^/?#]*(?=@[\w.:%\[\]-]*(?:[/?]|$))"
# After `user:` comes a password unless it is a port. People paste it as it is, slashes included.
_UNESCAPED_LOGIN = r"[^/?#:@\[]*:(?!:|\d*(?:[/?#]|$)).*|[^/?#]*"
_LOGIN = lazy_pattern(
    rf"({_SCHEME})({_USUAL_LOGIN}|{_UNESCAPED_LOGIN})@", re.IGNORECASE | re.DOTALL
)
_QUERY = lazy_pattern(rf"({_SCHEME}[^?]*)\?.*", re.IGNORECASE | re.DOTALL)
_IN_TEXT = lazy_pattern(rf"{_SCHEME}\S*[^\s'\"<>)\].,:;]", re.IGNORECASE)
_AZURE = ("abfs", "wasb")  # their `container@account` is no login
_SHORTEST_SECRET = 4  # a shorter one would be found inside ordinary words


def public_url(url: str) -> str:
    """Returns the URL without its user, password and query. A path stays as it is."""
    return _QUERY.sub(r"\1", _LOGIN.sub(_without_login, url))


def without_secrets(text: str, url: str = "") -> str:
    """Returns the text with each URL in it made public.

    A client that cannot use `url` may quote it in pieces, so its password and query go as well.
    """
    public = public_url(url)
    text = _IN_TEXT.sub(lambda found: public_url(found[0]), text.replace(url, public))
    for secret in _secrets(url) if public != url else ():
        text = text.replace(secret, "***")
    return text


def _without_login(found: re.Match[str]) -> str:
    is_container = found[1].lower().startswith(_AZURE) and ":" not in found[2]
    return found[0] if is_container else found[1]


def _secrets(url: str) -> list[str]:
    """The longest first, both as written and with their escapes undone."""
    logins = [found[2] for found in _LOGIN.finditer(url)]
    passwords = [login.partition(":")[2] or login for login in logins]
    pieces = [piece for password in passwords for piece in re.split("[/?#@]", password)]
    written = [*passwords, *pieces, url.partition("?")[2]]
    secrets = {form for secret in written for form in (secret, unquote(secret))}
    return sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)
