"""Who may ask. A model holds users' histories, and its answers tell of them."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from nextitem.base.errors import InputError

_SHORTEST_TOKEN = 16
_MAKE_TOKEN = "python -c 'import secrets; print(secrets.token_urlsafe())'"


def check_address(host: str, token: str | None) -> None:
    """Refuse to listen where others can connect, unless they need a token."""
    if token is None and not _is_loopback(host):
        raise InputError(
            f"A model holds users' histories, so listening on {host!r} needs a token. "
            f"Set NEXTITEM_TOKEN to a secret, such as the output of: {_MAKE_TOKEN}"
        )
    if token is not None and (len(token) < _SHORTEST_TOKEN or not all("!" <= char <= "~" for char in token)):
        raise InputError(
            f"A token needs at least {_SHORTEST_TOKEN} ASCII characters, without spaces. This makes one: {_MAKE_TOKEN}"
        )


def check_request(headers: Headers, token: str | None) -> None:
    if token is not None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(given.strip().encode(), token.encode()):
            problem = "This server needs its token, in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
    # A web page can point its own domain at loopback and then read the answers (DNS rebinding). This header shows it.
    elif not _names_loopback(headers.get("host", "localhost")):
        problem = "Without a token, the Host header must be localhost or a loopback address. Set NEXTITEM_TOKEN."
        raise HTTPException(403, problem)


def _names_loopback(host_header: str) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    """No name is looked up, since its address could change afterwards."""
    try:
        return host in ("127.0.0.1", "localhost") or ip_address(host).is_loopback
    except ValueError:
        return False
