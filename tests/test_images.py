"""Reading, fetching and encoding pictures. Every URL here leads to this file's own server on loopback."""

import logging
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import numpy as np
import polars as pl
import pytest
import torch
from helpers import Ingested, read_json
from PIL import Image
from torchvision.models import ResNet50_Weights

from nextitem.base.errors import InputError
from nextitem.data.arrays import unit_rows
from nextitem.features.fetch import FetchSettings, fetch
from nextitem.features.image import ImageSettings, encode_images
from nextitem.features.pictures import PictureError, decode, middle
from nextitem.features.resnet import ResNet, load_resnet

WEIGHTS = ImageSettings().weights


def saved(picture, kind="PNG", **options):
    picture.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def blotches(seed, size=(90, 60)):
    small = np.random.default_rng(seed).integers(256, size=(4, 6, 3), dtype=np.uint8)
    return Image.fromarray(small).resize(size, Image.Resampling.BICUBIC)


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned clockwise
    return saved(blotches(0).rotate(90, expand=True), "JPEG", exif=exif, quality=100, subsampling=0)


GREY, WHITE = blotches(0).convert("L"), Image.new("RGB", (9, 9), "white")


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        pytest.param(saved(GREY), GREY, id="grey"),
        pytest.param(saved(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY, id="16 bits"),
        pytest.param(saved(blotches(0).convert("CMYK"), "JPEG", quality=100), blotches(0), id="CMYK"),
        pytest.param(saved(Image.new("RGBA", (9, 9))), WHITE, id="transparent"),
        pytest.param(saved(Image.new("P", (9, 9)), "GIF", transparency=0), WHITE, id="transparent palette"),
        pytest.param(rotated(), blotches(0), id="EXIF"),
    ],
)
def test_a_picture_is_read_as_a_person_sees_it(content, seen):
    np.testing.assert_allclose(np.asarray(decode(content), float), np.asarray(seen.convert("RGB")), atol=5)


@pytest.mark.parametrize(("dtype", "cosine"), [(torch.float32, 0.9999), (torch.bfloat16, 0.999)])
@pytest.mark.slow
def test_vectors_match_plain_torchvision(dtype, cosine):
    pictures = [blotches(0, (333, 500)), blotches(1, (64, 41))]
    plain = load_resnet(WEIGHTS)(torch.stack([ResNet50_Weights.IMAGENET1K_V1.transforms()(each) for each in pictures]))
    ours = ResNet(WEIGHTS, torch.device("cpu"), dtype)(np.stack([middle(each) for each in pictures]))
    assert (unit_rows(ours) * unit_rows(plain.numpy())).sum(1).min() > cosine


@pytest.mark.slow
def test_a_local_weights_file_works_and_a_wrong_one_is_named(tmp_path):
    state = load_resnet(WEIGHTS).state_dict()
    torch.save(state, tmp_path / "right.pth")
    torch.testing.assert_close(load_resnet(str(tmp_path / "right.pth")).state_dict(), state)
    (tmp_path / "wrong.pth").write_text("not weights")
    for name, message in ("wrong.pth", "does not hold the weights"), ("none.pth", "is not a file.*image.weights"):
        with pytest.raises(InputError, match=message):
            load_resnet(str(tmp_path / name))


@pytest.fixture
def catalogue(tmp_path, caplog):
    caplog.set_level(logging.INFO, "nextitem")
    raw = tmp_path / "raw"
    (raw / "images").mkdir(parents=True)
    (raw / "events.csv").write_text("session,item,position\n" + "".join(f"1,{n:03},{n}\n" for n in range(9)))

    def encode(**settings):
        Ingested(raw, tmp_path / "tables")
        encode_images(tmp_path / "tables", raw, ImageSettings(cache=tmp_path / "cache", **settings), tmp_path / "out")
        return dict(pl.read_parquet(tmp_path / "out/items.parquet").rows()), read_json(tmp_path / "out/missing.json")

    return raw, encode


@pytest.mark.slow
def test_broken_pictures_are_named_and_get_no_vector(catalogue, caplog):
    raw, encode = catalogue
    blotches(0).save(raw / "images" / "000.jpg")
    (raw / "images" / "001.jpg").write_bytes(saved(blotches(1), "JPEG")[:-300])
    (raw / "images" / "002.png").touch()
    vectors, missing = encode()
    assert list(vectors) == ["000"]
    assert (missing["not a whole picture"], len(missing["none is given"])) == (["001", "002"], 6)
    assert "2 items have no picture: not a whole picture: '001', '002'" in caplog.text


@pytest.mark.slow
def test_an_interrupted_stage_resumes_and_added_pictures_cost_only_themselves(catalogue, caplog, monkeypatch, tmp_path):
    raw, encode = catalogue
    for n in range(6):
        blotches(n).save(raw / "images" / f"{n:03}.png")
    forward, calls = ResNet.forward, iter([True])
    with monkeypatch.context() as patch:
        patch.setattr(ResNet, "forward", lambda *arguments: next(calls) and forward(*arguments))
        with pytest.raises(StopIteration):
            encode()
    assert not (tmp_path / "out").exists()
    before, _ = encode()
    assert "Encoded 2 new pictures; 4 were cached" in caplog.text
    blotches(10).save(raw / "images" / "000.png")
    blotches(0).save(raw / "images" / "008.png")
    after, _ = encode()
    assert "Encoded 1 new pictures; 6 were cached" in caplog.text
    assert after["008"] == before["000"] != after["000"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path + self.headers.get("Authorization", ""))
        name = self.path.strip("/").partition("?")[0]
        body = b"<html>" if name == "page" else saved(blotches(0))
        self.send_response({"gone": 404, "moved": 302, "loop": 302}.get(name, 200))
        self.send_header("Location", "/loop" if name == "loop" else "/picture")
        self.send_header("Content-Length", str(10**9 if name in ("huge", "slow", "cut") else len(body)))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
            for _ in range(100 if name in ("huge", "slow") else 0):
                self.wfile.write(b"0" * (50_000 if name == "huge" else 1))
                time.sleep(0.02)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("gone", "answered 404"),
        ("page", "not a whole picture"),
        ("loop", "too many redirects"),
        ("huge", "larger than"),
        ("slow", "slower than"),
        ("cut", "download failed"),
    ],
)
def test_a_download_is_bounded_and_a_failure_is_not_kept(server, tmp_path, name, reason):
    settings = FetchSettings(cache=tmp_path, private_hosts=True, max_megabytes=0.1, timeout=0.5)
    with pytest.raises(PictureError, match=reason) as caught:
        fetch(f"{server.url}/{name}?token=secret", settings)
    assert "secret" not in str(caught.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_urls_are_fetched_once_and_from_private_hosts_only_on_request(server, catalogue, monkeypatch):
    raw, encode = catalogue
    (raw.parent / "netrc").write_text("default login me password not-for-strangers")
    monkeypatch.setenv("NETRC", str(raw.parent / "netrc"))
    (raw / "items.csv").write_text(f"item,image_url\n000,{server.url}/moved\n001,{server.url}/gone\n")
    with pytest.raises(InputError, match=r"No picture could be read.*image\.private_hosts"):
        encode()
    assert server.asked == []
    for _ in range(2):
        vectors, missing = encode(private_hosts=True)
    assert (list(vectors), missing["the server answered 404"]) == (["000"], ["001"])
    assert sorted(server.asked) == ["/gone", "/gone", "/moved", "/picture"]
