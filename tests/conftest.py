import pytest
from helpers import prepare
from hypothesis import settings

from nextitem.datasets.synthetic.shop import ShopSettings
from nextitem.datasets.synthetic.write import write_shop

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A folder with a small synthetic shop in raw/, and its split in split/."""
    work = tmp_path_factory.mktemp("shop")
    write_shop(work / "raw", "table", ShopSettings(sessions=1500, items=200, users=300))
    prepare(work / "raw", work)
    return work
