"""Download pictures, within limits. Each is kept, so that a later run asks only for the rest."""

import socket
import threading
from ipaddress import ip_address
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from pydantic import PositiveFloat, PositiveInt
from requests.utils import get_auth_from_url
from urllib3.exceptions import HTTPError

from nextitem.core.storage import staged
from nextitem.features.cache import CacheSettings, digest
from nextitem.features.pictures import PictureError, decode

_REDIRECTS = 5
_local = threading.local()


class FetchSettings(CacheSettings):
    connections: PositiveInt = 8
    max_megabytes: PositiveFloat = 20  # for one picture
    timeout: PositiveFloat = 30  # seconds for one picture
    private_hosts: bool = False  # a catalogue's URLs may come from strangers, so by default only public hosts are asked


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def fetch(url: str, settings: FetchSettings) -> Path:
    path = settings.cache_folder / "pictures" / digest(url.encode()).hex()
    if not path.exists():
        try:
            content = _download(url, settings)
        except (requests.RequestException, HTTPError, ValueError) as error:  # their messages hold the URL's secrets
            raise PictureError(f"the download failed ({type(error).__name__})") from None
        decode(content)  # an error page must not be kept in the picture's place
        with staged(path, shared=True) as draft:
            draft.write_bytes(content)
    return path


class _Session(requests.Session):
    def resolve_redirects(self, *_: Any, **__: Any) -> Any:
        """requests would read a redirect's body, however long, even when told not to follow it."""
        return iter(())


def _download(url: str, settings: FetchSettings) -> bytes:
    session, deadline = vars(_local).setdefault("session", _Session()), monotonic() + settings.timeout
    for _ in range(_REDIRECTS + 1):
        if not settings.private_hosts:
            _refuse_private(session.prepare_request(requests.Request("GET", url)).url or "")
        # Given no login, requests would send this host the default one from ~/.netrc.
        login: Any = get_auth_from_url(url) if urlsplit(url).username else lambda request: request
        with session.get(url, auth=login, stream=True, timeout=settings.timeout, allow_redirects=False) as response:
            if response.is_redirect:
                url = urljoin(url, response.headers["Location"])
                continue
            if response.status_code != 200:
                raise PictureError(f"the server answered {response.status_code}")
            content = bytearray()
            # read1 returns what has arrived, so that a trickle cannot outlast the deadline.
            while chunk := response.raw.read1(1 << 16, decode_content=True):
                content += chunk
                if len(content) > settings.max_megabytes * 1e6:
                    raise PictureError("larger than image.max_megabytes")
                if monotonic() > deadline:
                    raise PictureError("slower than image.timeout")
            return bytes(content)
    raise PictureError("too many redirects")


def _refuse_private(url: str) -> None:
    try:
        addresses = socket.getaddrinfo(urlsplit(url).hostname, None)
    except socket.gaierror:
        return  # the request will fail likewise, unless a proxy resolves the name
    if not all(ip_address(address[4][0]).is_global for address in addresses):
        raise PictureError("its host is not public, and image.private_hosts is false")
