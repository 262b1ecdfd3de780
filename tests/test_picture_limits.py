"""Busy servers, huge pictures and stray paths. Every URL here leads to this file's own servers on loopback."""

import socket
import threading
import time
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image, ImageFile

from nextitem.base.errors import InputError
from nextitem.features.extraction import extract
from nextitem.features.fetch import FetchSettings, fetch
from nextitem.features.pictures import PictureError, decode
from nextitem.features.resnet import PictureEncoder


def blank(size, mode="L", kind="PNG", **options):
    file = BytesIO()
    Image.new(mode, size).save(file, kind, **options)
    return file.getvalue()


PICTURE = blank((8, 8))


class Handler(BaseHTTPRequestHandler):
    """Gives the failures that the test has listed for a path, and after them the picture."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked.append(self.path)
        self.server.agent = self.headers["User-Agent"]
        failures = self.server.failures.get(self.path)
        with suppress(OSError):
            (failures.pop(0) if failures else answer(200))(self)

    def log_message(self, *_):
        pass


def answer(status, retry_after=None):
    def send(handler):
        handler.send_response(status)
        handler.send_header("Content-Length", str(len(PICTURE)))
        if retry_after:
            handler.send_header("Retry-After", retry_after)
        handler.close_connection = status != 200
        handler.end_headers()
        handler.wfile.write(PICTURE)

    return send


def hang_up(handler):
    handler.close_connection = True


def trickle(start):
    def send(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        for _ in range(150):
            handler.wfile.write(b"0")
            time.sleep(0.02)

    return send


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.failures = {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that downloads would have slept."""
    pauses = []
    monkeypatch.setattr("nextitem.features.fetch.sleep", pauses.append, raising=False)
    return pauses


@pytest.fixture
def settings(tmp_path):
    return FetchSettings(cache=tmp_path / "cache", private_hosts=True)


class MeanColour(PictureEncoder):
    def forward(self, pixels):
        return pixels.mean((1, 2), dtype=np.float32)


def run_stage(places, folder, settings):
    """The items with a vector, and the others by the reason."""
    items = pl.DataFrame({"item": list(places), "image": list(map(str, places.values()))})
    names, _, missing = extract(items, folder, MeanColour(torch.device("cpu"), torch.float32), settings)
    return names, missing


def test_requests_name_the_project(server, settings):
    fetch(f"{server.url}/a", settings)
    assert server.agent.startswith("nextitem")


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_server_is_asked_again_when_it_says(server, settings, pauses, status):
    date = formatdate(time.time() + 60, usegmt=True)
    server.failures["/a"] = [answer(status, wait) for wait in (None, "soon", "7", date)]
    assert fetch(f"{server.url}/a", settings).read_bytes() == PICTURE
    assert pauses == [0.5, 1, 7, pytest.approx(55, abs=5)]


@pytest.mark.parametrize(("retry_after", "attempts"), [(None, 8), ("0", 8), ("50", 3), ("3600", 1), ("9" * 20, 1)])
def test_waiting_is_bounded(server, settings, pauses, retry_after, attempts):
    server.failures["/a"] = [answer(503, retry_after)] * 100
    with pytest.raises(PictureError, match="answered 503"):
        fetch(f"{server.url}/a", settings)
    assert len(server.asked) == attempts
    assert sum(pauses) <= 120


def test_a_host_that_stays_busy_is_left_alone(server, settings, tmp_path):
    server.failures = {f"/{number}": [answer(429, "3600")] for number in range(50)}
    with pytest.raises(InputError, match="50 items are unavailable"):
        run_stage({path: server.url + path for path in server.failures}, tmp_path, settings)
    assert len(server.asked) < 5 + settings.connections


@pytest.mark.parametrize("failures", [[answer(429, "3600")], [hang_up] * 2], ids=["busy", "no answer"])
def test_a_passing_failure_gives_no_output_and_the_next_run_mends_it(server, settings, tmp_path, failures):
    server.failures = {"/b": list(failures), "/c": [answer(404)] * 2}
    places = {name: f"{server.url}/{name}" for name in "abc"}
    with pytest.raises(InputError, match=r"1 items are unavailable for now: .*'b'\. Run this again"):
        run_stage(places, tmp_path, settings)
    assert run_stage(places, tmp_path, settings) == (["a", "b"], {"the server answered 404": ["c"]})
    assert server.asked.count("/a") == 1


def test_one_dropped_connection_costs_no_picture(server, settings):
    server.failures["/a"] = [hang_up]
    assert fetch(f"{server.url}/a", settings).read_bytes() == PICTURE


def test_unavailable_pictures_can_be_skipped(server, settings, tmp_path):
    server.failures["/b"] = [answer(503, "3600")]
    places = {name: f"{server.url}/{name}" for name in "ab"}
    skipping = settings.model_copy(update={"skip_unavailable": True})
    assert run_stage(places, tmp_path, skipping) == (["a"], {"the server answered 503": ["b"]})


def test_a_host_that_is_gone_does_not_stop_the_stage(server, settings, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # it never listens
        places = {"a": f"{server.url}/a", "b": f"http://127.0.0.1:{deaf.getsockname()[1]}/b"}
        assert run_stage(places, tmp_path, settings) == (["a"], {"the download failed (ConnectionError)": ["b"]})


@pytest.mark.parametrize(
    "start",
    [b"HTTP/1.1 200 OK\r\nETag: ", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"],
    ids=["header", "size of a chunk"],
)
def test_the_timeout_covers_the_whole_response(server, settings, start):
    fetch(f"{server.url}/first", settings)  # its connection is used again
    server.failures["/a"] = [trickle(start)] * 2
    began = time.monotonic()
    with pytest.raises(PictureError, match="slower than"):
        fetch(f"{server.url}/a", settings.model_copy(update={"timeout": 0.2}))
    assert time.monotonic() - began < 2  # one trickle lasts three seconds


@pytest.mark.parametrize(
    "saved_as", [{"mode": "1"}, {"kind": "JPEG", "progressive": True}], ids=["PNG", "progressive JPEG"]
)
def test_a_huge_picture_is_refused_before_it_is_decoded(saved_as, monkeypatch):
    content = blank((8000, 8000), **saved_as)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("It was decoded."))
    with pytest.raises(PictureError, match="too many pixels"):
        decode(content)


def test_a_cameras_large_jpeg_is_read_at_a_smaller_scale():
    assert decode(blank((8000, 8000), kind="JPEG")).size == (1000, 1000)


def test_paths_stay_in_the_datasets_folder(settings, tmp_path):
    for name in "shop/a.png", "shop-private/a.png", "disk/pictures/a.png", "disk/a.png":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(PICTURE)
    (tmp_path / "shop/images").symlink_to(tmp_path / "disk/pictures")
    (tmp_path / "link").symlink_to(tmp_path / "shop")
    inside = {
        "relative": "a.png",
        "absolute": tmp_path / "shop/a.png",
        "by the folder's link": tmp_path / "link/a.png",
        "by the owner's link": "images/a.png",
    }
    outside = {
        "upwards": "../shop-private/a.png",
        "elsewhere": tmp_path / "shop-private/a.png",
        "up from a link": "images/../../disk/a.png",
    }
    names, missing = run_stage(inside | outside, tmp_path / "link", settings)
    assert names == list(inside)
    assert missing == {"its path leads out of the dataset's folder": list(outside)}
