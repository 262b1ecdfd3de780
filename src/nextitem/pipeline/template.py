"""The params.yaml that a new project starts from. Its comments hold the presets."""

import re
from typing import Any

from ruamel.yaml import YAML

from nextitem.base.fingerprints import PACKAGE
from nextitem.data.feature import KINDS

OWN_LOG = "my-log"  # the preset from which an entry for your own files starts
_ENTRIES = "|".join(["datasets", *KINDS, "runs", "cascades"])


def template() -> str:
    """A wheel carries it inside the package. In a checkout it lies at the root."""
    packaged = PACKAGE / "pipeline" / "params.yaml"
    return (packaged if packaged.exists() else PACKAGE.parents[1] / "params.yaml").read_text(encoding="utf-8")


def without_entries(params: str) -> str:
    """No dataset, feature or run, and all the comments between the blocks."""
    return re.sub(rf"^({_ENTRIES}):(.*)\n(?:\n*  .*\n)+", r"\1: {}\2\n", params, flags=re.MULTILINE)


def presets() -> dict[str, dict[str, Any]]:
    """The entries of `datasets`, also those that a # has switched off."""
    switched_on = re.sub(r"^  # (?=[\w-]+: \{path: )", "  ", template(), flags=re.MULTILINE)
    return YAML(typ="safe").load(switched_on)["datasets"]
