"""The `items.*`, `triples.*` and `images/` that may lie beside the files of any format."""

from collections.abc import Mapping

import polars as pl
import polars.selectors as cs

from nextitem.base.console import notes
from nextitem.base.errors import InputError, some
from nextitem.datasets.agreement.leading_zeros import with_leading_zeros
from nextitem.datasets.items import describe_items, named_columns, title_column
from nextitem.datasets.parsing.headers import TRIPLE_ROLES, Role, assign, item_roles, plain
from nextitem.datasets.parsing.ids import ids
from nextitem.datasets.parsing.nested import one_row_per_record
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import IMAGES, Source
from nextitem.datasets.parsing.user_file import read_one_table, table_files
from nextitem.datasets.parsing.values import as_text
from nextitem.datasets.parsing.vectors import holds_vectors

SIDE_FILES = (*table_files("items"), *table_files("triples"))
PICTURES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff")
_PICTURE_COLUMNS = ("image", "imageurl", "imagepath", "picture", "poster", "posterurl")


def read_items(source: Source, seen: pl.Series) -> list[pl.DataFrame]:
    file = source.optional(*table_files("items"))
    if file is None:
        return []
    source.applied |= {"item", "decimal"}
    roles = item_roles(file.settings.item)
    sheet, where = read_one_table(source, file, roles)
    return [describe_catalogue(source, one_row_per_record(sheet, roles["item"], None), roles, where, seen)]


def describe_catalogue(
    source: Source, sheet: Sheet, roles: Mapping[str, Role], where: str, seen: pl.Series
) -> pl.DataFrame:
    """A piece of the items table from a table with a row for each item. `seen` has the ids of the events."""
    column = assign(sheet.columns, roles, {}, where).get("item")
    if column is None:
        raise InputError(f"{where}: there is no item column among {some(sheet.columns, 30)}. Name the ids `item`.")
    last = str(as_text(sheet[column].tail(1)).first())
    if plain(last) in ("total", "totals", "grandtotal", "sum") and last not in seen:
        sheet = sheet.filter(pl.col(column).ne_missing(last))
        source.drop("a row of totals", 1)
    sheet.required(column)
    source.applied.add("leading_zeros")
    sheet = with_leading_zeros(sheet.with_columns(ids(sheet, column)), column, source.settings.leading_zeros, seen)
    nested = sheet.frame.select(cs.struct() | cs.list(cs.struct()) | cs.array() | cs.binary()).columns
    nested = [name for name in nested if not holds_vectors(sheet[name])]
    source.unused_columns += nested
    pictures = [name for name in sheet.columns if plain(name) in _PICTURE_COLUMNS]
    columns = [name for name in sheet.columns if name not in (column, *pictures[:1], *nested)]
    named_columns(source, columns)
    title = title_column(columns, source.settings)
    items = describe_items(sheet[column], sheet.select(columns), title, source.settings, source.unreadable_values)
    return items.with_columns(image=as_text(sheet[pictures[0]])) if pictures else items


def read_images(source: Source, items: pl.Series) -> pl.DataFrame:
    """Paths from the dataset's folder, so that the table does not depend on where that lies."""
    paths = sorted(path for path in (source.path / IMAGES).glob("[!.]*") if path.suffix.lower() in PICTURES)
    images = pl.DataFrame(
        {"item": [path.stem for path in paths], "image": [f"{IMAGES}/{path.name}" for path in paths]},
        schema={"item": pl.String, "image": pl.String},
    )
    known = images["item"].is_in(items.implode())
    if not known.all():
        notes.warning("These pictures are named after no item: %s", some(images.filter(~known)["image"]))
    return images.filter(known)


def read_triples(source: Source, items: pl.Series) -> list[pl.DataFrame]:
    """A head or tail that is spelt like an item's id is that item."""
    file = source.optional(*table_files("triples"))
    if file is None:
        return []
    sheet, where = read_one_table(source, file, TRIPLE_ROLES)
    roles = assign(sheet.columns, TRIPLE_ROLES, {}, where)
    if len(roles) < len(TRIPLE_ROLES):
        raise InputError(f"{where}: triples need the columns head, relation and tail, not {some(sheet.columns)}.")
    for column in roles.values():
        sheet.required(column)
    triples = pl.DataFrame({role: as_text(sheet[column]) for role, column in roles.items()})
    whole = pl.col("head", "tail").str.replace(r"^(\d+)\.0+$", "$1")
    triples = triples.with_columns(pl.when(whole.is_in(items.implode())).then(whole).otherwise(pl.col("head", "tail")))
    ends = {f"{end}_is_item": pl.col(end).is_in(items.implode()) for end in ("head", "tail")}
    return [triples.with_columns(**ends)]
