"""From an entry of `exports` to its lists: for the pipeline, and for an update."""

from pathlib import Path
from typing import cast

from nextitem.export.settings import ExportSettings
from nextitem.pipeline.params import Params
from nextitem.ranking.rules import RuleSettings


def read_stock(params: Params, settings: ExportSettings, root: Path = Path()) -> list[str] | None:
    """The ids of the export's stock list, if it has one."""
    if settings.allowed is None:
        return None
    from nextitem.serving.id_files import read_allowed  # imports polars

    columns = params.dataset(settings.dataset).columns or {}
    return sorted(set(read_allowed(root / settings.allowed, columns.get("item"))))


def write_export_lists(
    model: Path, sessions: Path, settings: ExportSettings, stock: list[str] | None, out: Path
) -> None:
    from nextitem.serving.all_lists import write_all_lists
    from nextitem.serving.business_rules import BusinessRules

    rules = settings.model_dump(include=set(RuleSettings.model_fields)) | {"allowed": stock}
    write_all_lists(model, sessions, settings.k, cast(BusinessRules, rules), settings.format, out)
