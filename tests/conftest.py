import pytest
from helpers import prepare
from huggingface_hub.constants import HF_HOME
from hypothesis import settings

from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop
from nextitem.features.regions import RegionSettings, find_regions
from nextitem.features.sif import SifSettings
from nextitem.features.text import encode_text
from nextitem.features.vilbert import VilbertSettings, encode_pairs
from nextitem.knowledge.build import GraphSettings, build_graph

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu", help="where the contract suite trains")


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps vectors out of the user's cache, and downloaded models in it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with a small synthetic shop in raw/, its split in split/ and its graph in graph/."""
    work = tmp_path_factory.mktemp("shop")
    write_shop(work / "raw", "table", ShopSettings(sessions=1500, items=200, users=300))
    prepare(work / "raw", work)
    build_graph(work / "tables", work / "split", GraphSettings(), work / "graph")
    return work


@pytest.fixture(scope="session")
def contents(shop, device):
    """The shop's folder, with text/ and, from the real DETR and a small real BERT, regions/ and vilbert/."""
    encode_text(shop / "tables", SifSettings(dim=16), shop / "text")
    find_regions(shop / "tables", shop / "raw", RegionSettings(size=64, device=device), shop / "regions")
    vilbert = VilbertSettings(epochs=1, visual_dim=32, device=device)
    encode_pairs(shop / "tables", shop / "regions", vilbert, shop / "vilbert")
    return shop


def pytest_collection_modifyitems(items):
    for item in items:
        if "contents" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
