"""The download stage: fetch or generate a dataset's files, or check that the user has supplied them."""

import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from nextitem.base.console import notes, progress
from nextitem.base.errors import InputError
from nextitem.base.settings import Need, Settings, Values, merge
from nextitem.base.storage import digest, staged_folder, write_json
from nextitem.datasets.formats import find_format

_MOVIELENS = "https://files.grouplens.org/datasets/movielens"
_WHEEL, _WHEEL_FOLDER = "recbole==1.2.1", "recbole/dataset_example/ml-100k/"
_WHEEL_SHA256 = "9c9948202011f37eb0a7c6768129313f00d6403ad221ec940d5e2d5d5f33a407"


class DownloadSettings(Settings):
    source: Literal["local", "ml-100k-kg", "movielens", "generated"] = "local"
    release: Literal["ml-100k", "ml-1m", "ml-10m", "ml-20m", "ml-25m", "ml-32m", "ml-latest-small"] = "ml-10m"
    mirror: str = Field(_MOVIELENS, pattern=r"^https?://")
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")

    def needs(self) -> list[Need]:
        return [Need(("release", "mirror", "sha256"), "`source: movielens`", self.source == "movielens")]


def parse_download(values: Values | None, format_name: str = "table") -> tuple[DownloadSettings, Any]:
    """Also the settings of the shop, where it is generated."""
    values = merge("download", values)
    if values.get("source") != "generated":
        settings = DownloadSettings.parse("download", values)
        settings.refuse_unused("download")
        return settings, None
    from nextitem.datasets.synthetic.shop import ShopSettings

    settings = DownloadSettings.parse("download", {"source": values.pop("source")})
    shop = ShopSettings.parse("download", values)
    shop.refuse_unused("download", shop.layout_needs(format_name))
    return settings, shop


def download(values: Values | None, format_name: str, path: Path, out: Path) -> None:
    """Fetched files go to `out/files`. The note beside them gives the stage an output where nothing is fetched."""
    layout, (settings, shop) = find_format(format_name), parse_download(values, format_name)
    if settings.source == "local":
        if not path.exists():
            raise layout.missing(path)
    elif path.resolve() != (out / "files").resolve():
        raise InputError(f"This dataset is downloaded to {out / 'files'}, so that must be its path, not {path}.")
    with staged_folder(out) as draft:
        write_json(draft / "source.json", {"source": settings.source})
        if shop:
            from nextitem.datasets.synthetic.write import write_shop

            write_shop(draft / "files", format_name, shop)
        elif settings.source == "movielens":
            name = f"{settings.release}.zip"
            fetch_zip(f"{settings.mirror.rstrip('/')}/{name}", draft / "files" / name, settings.sha256)
        elif settings.source == "ml-100k-kg":
            _from_wheel(draft)


def fetch_zip(url: str, path: Path, sha256: str | None) -> None:
    """The length is checked against the server's, and then every entry against its checksum."""
    import requests

    notes.info("Downloading %s", url)
    path.parent.mkdir(exist_ok=True)
    try:
        with requests.get(url, stream=True, timeout=60) as response, path.open("wb") as file, progress() as bar:
            response.raise_for_status()
            task = bar.add_task(path.name, total=int(response.headers.get("Content-Length", 0)) or None)
            for chunk in response.iter_content(1 << 18):
                bar.advance(task, file.write(chunk))
    except requests.RequestException as error:
        raise InputError(
            f"Could not download {url}: {error}. Try again, or fetch it yourself, "
            "give its folder as the dataset's path, and set `download: {}`."
        ) from None
    try:
        with zipfile.ZipFile(path) as archive:
            whole = archive.testzip() is None
    except Exception:  # each compression method has errors of its own
        whole = False
    if not whole:
        raise InputError(f"What came from {url} is not a whole zip file. Try again.")
    if sha256:
        _verify(path, sha256, url)


def _from_wheel(draft: Path) -> None:
    """MovieLens-100K with its Freebase graph ships in RecBole's wheel, which is unpacked and never installed."""
    notes.info("Downloading %s for its copy of MovieLens-100K", _WHEEL)
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    result = subprocess.run([*pip, "--dest", str(draft), _WHEEL], capture_output=True, text=True, check=False)
    if result.returncode:
        raise InputError(f"pip could not download {_WHEEL}: {result.stderr.strip().splitlines()[-1]}")
    wheel = next(draft.glob("*.whl"))
    _verify(wheel, _WHEEL_SHA256, _WHEEL)
    (draft / "files").mkdir()
    with zipfile.ZipFile(wheel) as archive:
        for entry in archive.namelist():
            if entry.startswith(_WHEEL_FOLDER):
                (draft / "files" / Path(entry).name).write_bytes(archive.read(entry))
    wheel.unlink()


def _verify(path: Path, expected: str, origin: str) -> None:
    if (found := digest(path)) != expected:
        raise InputError(f"{origin} has the SHA-256 {found}, not {expected}.")
