"""The `items.*`, `triples.*` and `images/` that may lie beside the files of any format."""

import polars as pl

from nextitem.core.console import notes
from nextitem.core.errors import InputError, some
from nextitem.datasets.items import describe_items
from nextitem.datasets.parsing.headers import ITEM_ROLES, TRIPLE_ROLES, Role, assign, plain
from nextitem.datasets.parsing.source import IMAGES, Source
from nextitem.datasets.parsing.user_file import read_user_file, table_files
from nextitem.datasets.parsing.values import as_text, ids

SIDE_FILES = (*table_files("items"), *table_files("triples"))
_PICTURES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"}
_PICTURE_COLUMNS = ("image", "imageurl", "imagepath", "picture", "poster", "posterurl")


def read_items(source: Source, seen: pl.Series) -> list[pl.DataFrame]:
    file = source.optional(*table_files("items"))
    if file is None:
        return []
    roles, own_name = ITEM_ROLES, source.settings.item
    if own_name:  # the events' name for the id is tried first, but the two files need not agree
        roles = {"item": Role(plain(own_name), f"{ITEM_ROLES['item'].first} id")}
    sheet, where = read_user_file(source, file, roles, {})
    column = assign(sheet.columns, roles, {}, where).get("item")
    if column is None:
        raise InputError(f"{where}: there is no item column among {some(sheet.columns, 30)}. Name the ids `item`.")
    last = str(ids(sheet, column).last())
    if plain(last) in ("total", "totals", "grandtotal", "sum") and last not in seen:
        sheet = sheet.filter(ids(sheet, column).ne_missing(last))
        source.drop("a row of totals", 1)
    sheet.required(column)
    nested = [
        name for name in sheet.columns if sheet[name].dtype in (pl.Struct, pl.List(pl.Struct), pl.Array, pl.Binary)
    ]
    source.unused_columns += nested
    pictures = [name for name in sheet.columns if plain(name) in _PICTURE_COLUMNS]
    columns = [name for name in sheet.columns if name not in (column, *pictures[:1], *nested)]
    items = describe_items(ids(sheet, column), sheet, columns, source.settings)
    if len(items) and not items["item"].is_in(seen.implode()).any():
        message = "No id in %s (%s) occurs in the events (%s). Were leading zeros lost?"
        notes.warning(message, file.name, some(items["item"].head(3)), some(seen.head(3)))
    return [items.with_columns(image=as_text(sheet[pictures[0]])) if pictures else items]


def read_images(source: Source, items: pl.Series) -> pl.DataFrame:
    """Paths from the dataset's folder, so that the table does not depend on where that lies."""
    paths = sorted(path for path in (source.path / IMAGES).glob("[!.]*") if path.suffix.lower() in _PICTURES)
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
    sheet, where = read_user_file(source, file, TRIPLE_ROLES, {})
    roles = assign(sheet.columns, TRIPLE_ROLES, {}, where)
    if len(roles) < len(TRIPLE_ROLES):
        raise InputError(f"{where}: triples need the columns head, relation and tail, not {some(sheet.columns)}.")
    triples = pl.DataFrame({role: as_text(sheet.required(column)) for role, column in roles.items()})
    ends = {f"{end}_is_item": pl.col(end).is_in(items.implode()) for end in ("head", "tail")}
    return [triples.with_columns(**ends)]
