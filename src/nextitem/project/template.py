"""The files that a new project starts from."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from nextitem.core.feature import KINDS

PACKAGE = Path(__file__).parents[1]
_ENTRIES = "|".join(["datasets", *KINDS, "runs", "cascades"])


def template() -> Path:
    """A wheel carries them inside the package; in a checkout or a project they lie at the root."""
    return PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]


def without_entries(params: str) -> str:
    """No dataset, feature or run, and all the comments between the blocks."""
    return re.sub(rf"^({_ENTRIES}):(.*)\n(?:\n*  .*\n)+", r"\1: {}\2\n", params, flags=re.MULTILINE)


def presets() -> dict[str, dict[str, Any]]:
    return YAML(typ="safe").load(PACKAGE / "project" / "presets.yaml")
