import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from helpers import Ingested

from nextitem.base.errors import InputError
from nextitem.datasets.download import download


def make_zip():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("ml-100k/u.data", "1\t2\t3\t900000000\n" * 500)
    return buffer.getvalue()


ZIP = make_zip()
ANSWERS = {  # the status, the length announced, and the body
    "whole": (200, len(ZIP), ZIP),
    "cut-off": (200, len(ZIP), ZIP[:4000]),
    "cut-off-unannounced": (200, None, ZIP[:4000]),
    "corrupted": (200, len(ZIP), ZIP[:4000] + b"?" + ZIP[4001:]),
    "login-page": (200, 6, b"<html>"),
    "gone": (404, 0, b""),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, kind, name = self.path.split("/")
        status, length, body = ANSWERS[kind if name == "ml-100k.zip" else "gone"]
        self.send_response(status)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def fetch(kind, **more):
            values = {
                "source": "movielens",
                "release": "ml-100k",
                "mirror": f"http://127.0.0.1:{server.server_port}/{kind}",
            }
            download(values | more, "movielens", tmp_path / "download" / "files", tmp_path / "download")

        yield fetch
        server.shutdown()


def test_a_whole_download_can_be_ingested(fetch, tmp_path):
    fetch("whole", sha256=hashlib.sha256(ZIP).hexdigest())
    assert len(Ingested(tmp_path / "download" / "files", tmp_path / "out", "movielens").events) == 500


@pytest.mark.parametrize("kind", list(ANSWERS)[1:])
def test_a_broken_download_leaves_nothing(fetch, tmp_path, kind):
    with pytest.raises(InputError, match=r"ml-100k\.zip"):
        fetch(kind)
    assert not list(tmp_path.iterdir())


def test_a_wrong_checksum_leaves_nothing(fetch, tmp_path):
    with pytest.raises(InputError, match="SHA-256"):
        fetch("whole", sha256="a" * 64)
    assert not list(tmp_path.iterdir())
