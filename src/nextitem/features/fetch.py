"""Download pictures, within limits. Each is kept, so that a later run asks only for the rest."""

import socket
import threading
from collections import Counter
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from time import monotonic, sleep
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from pydantic import PositiveFloat, PositiveInt
from requests.utils import get_auth_from_url
from urllib3 import Retry, Timeout
from urllib3.exceptions import HTTPError, InvalidHeader, ProtocolError, ReadTimeoutError

from nextitem.base.storage import staged
from nextitem.features.cache import CacheSettings, digest
from nextitem.features.deadline import DeadlineAdapter, seconds_until
from nextitem.features.pictures import PictureError, decode

_USER_AGENT = "nextitem (downloads a catalogue's pictures)"  # some hosts refuse a library's default
_REDIRECTS = 5
_BUSY_STATUSES = (408, 429, 502, 503, 504)
_FIRST_PAUSE = 0.5  # seconds; it doubles with each attempt
_MAX_WAIT = 120  # seconds of pauses for one picture
_MAX_REFUSALS = 5  # a host that stays busy for this many pictures in a row is asked for no more
_local = threading.local()


class FetchSettings(CacheSettings):
    connections: PositiveInt = 8
    max_megabytes: PositiveFloat = 20  # for one picture
    timeout: PositiveFloat = 30  # seconds for one attempt at a picture
    private_hosts: bool = False  # a catalogue's URLs may come from strangers, so by default only public hosts are asked
    skip_unavailable: bool = False  # go on without the pictures that a later run might get


class UnavailableError(PictureError):
    """A failure that may pass."""


class UnreachableError(UnavailableError):
    """The host gave no answer at all. It may be gone for good."""


class _BusyError(UnavailableError):
    def __init__(self, response: requests.Response) -> None:
        super().__init__(f"the server answered {response.status_code}")
        self.retry_after = 0.0
        with suppress(InvalidHeader):
            self.retry_after = Retry().get_retry_after(response.raw) or 0.0


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def host_of(url: str) -> str:
    try:
        return urlsplit(url).netloc
    except ValueError:
        return ""


def fetch(url: str, settings: FetchSettings, refusals: Counter[str] | None = None) -> Path:
    """The picture's file in the cache. Calls that share `refusals` give up together on a host that stays busy."""
    path = settings.cache_folder / "pictures" / digest(url.encode()).hex()
    if path.exists():
        return path
    refusals = Counter() if refusals is None else refusals
    host = host_of(url)
    if refusals[host] >= _MAX_REFUSALS:
        raise UnavailableError("not asked for, since the server stayed busy")
    try:
        content = _download_with_retries(url, settings)
    except _BusyError as error:
        refusals[host] += 1
        raise UnavailableError(str(error)) from None
    refusals[host] = 0
    decode(content)  # an error page must not be kept in the picture's place
    with staged(path, shared=True) as draft:
        draft.write_bytes(content)
    return path


def _download_with_retries(url: str, settings: FetchSettings) -> bytes:
    backoff = _FIRST_PAUSE
    waited = 0.0
    broke_before = False
    while True:
        try:
            return _attempt(url, settings)
        except _BusyError as error:
            pause = max(error.retry_after, backoff)
            waited += pause
            if waited > _MAX_WAIT:
                raise
            sleep(pause)
            backoff *= 2
        except UnavailableError:
            if broke_before:  # each attempt may take the whole timeout, so there is only one more
                raise
            broke_before = True


def _attempt(url: str, settings: FetchSettings) -> bytes:
    """The libraries' messages hold the URL with its secrets, so only the kind of an error is passed on."""
    try:
        return _download(url, settings)
    except (requests.ReadTimeout, ReadTimeoutError, TimeoutError):
        raise UnavailableError("slower than image.timeout") from None
    except (requests.RequestException, HTTPError, ValueError) as error:
        reason = f"the download failed ({type(error).__name__})"
        if isinstance(error, requests.ConnectionError):
            raise UnreachableError(reason) from None
        if isinstance(error, ProtocolError):  # the body broke off
            raise UnavailableError(reason) from None
        raise PictureError(reason) from None


class _Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.headers["User-Agent"] = _USER_AGENT
        self.mount("http://", DeadlineAdapter())
        self.mount("https://", DeadlineAdapter())

    def resolve_redirects(self, *_: Any, **__: Any) -> Any:
        """requests would read a redirect's body, however long, even when told not to follow it."""
        return iter(())


def _download(url: str, settings: FetchSettings) -> bytes:
    session = vars(_local).setdefault("session", _Session())
    deadline = monotonic() + settings.timeout
    for _ in range(_REDIRECTS + 1):
        if not settings.private_hosts:
            _refuse_private(session.prepare_request(requests.Request("GET", url)).url or "")
        # Given no login, requests would send this host the default one from ~/.netrc.
        login: Any = get_auth_from_url(url) if urlsplit(url).username else lambda request: request
        timeout = Timeout(total=seconds_until(deadline))
        with session.get(url, auth=login, stream=True, timeout=timeout, allow_redirects=False) as response:
            if response.is_redirect:
                url = urljoin(url, response.headers["Location"])
                continue
            if response.status_code in _BUSY_STATUSES:
                raise _BusyError(response)
            if response.status_code != 200:
                raise PictureError(f"the server answered {response.status_code}")
            content = bytearray()
            while chunk := response.raw.read1(1 << 16, decode_content=True):
                content += chunk
                if len(content) > settings.max_megabytes * 1e6:
                    raise PictureError("larger than image.max_megabytes")
            return bytes(content)
    raise PictureError("too many redirects")


def _refuse_private(url: str) -> None:
    try:
        addresses = socket.getaddrinfo(urlsplit(url).hostname, None)
    except socket.gaierror:
        return  # the request will fail likewise, unless a proxy resolves the name
    if not all(ip_address(address[4][0]).is_global for address in addresses):
        raise PictureError("its host is not public, and image.private_hosts is false")
