"""MIND, Microsoft's news dataset. Its train, dev and test folders are read as one log."""

import polars as pl

from nextitem.datasets.formats import Format
from nextitem.datasets.formats._published import read_event_rows, read_rows
from nextitem.datasets.parsing.delimited import WHOLE_LINES, Delimited
from nextitem.datasets.parsing.sheet import Sheet
from nextitem.datasets.parsing.source import Source
from nextitem.datasets.parsing.text import TextFile
from nextitem.datasets.tables import IMPRESSIONS, Tables

_BEHAVIOURS = ["impression", "user", "time", "history", "shown"]
_NEWS = ["item", "category", "subcategory", "title", "abstract", "address", "title_entity", "abstract_entity"]


def read(source: Source) -> Tables:
    behaviours = [Delimited(file, _BEHAVIOURS, "\t") for file in source.all("behaviors.tsv")]
    logs = [read_event_rows(source, layout, _impressions) for layout in behaviours]
    tables = Tables(_events(source, pl.concat(logs).drop("skipped")), impressions=_labelled(logs))
    if files := source.all("news.tsv"):
        read_files = (read_rows(source, Delimited(file, _NEWS, "\t"), _news) for file in files)
        news = pl.concat(read_files).unique("item", keep="first", maintain_order=True)
        text = pl.concat_str("title", "abstract", separator=". ", ignore_nulls=True)
        taxonomy = pl.concat_list("category", "subcategory").list.drop_nulls()
        tables.items.append(news.select("item", "title", text=text, taxonomy=taxonomy))
        for relation in "title_entity", "abstract_entity":
            mentions = news.select(head="item", relation=pl.lit(relation), tail=relation).explode("tail").drop_nulls()
            tables.triples.append(mentions.with_columns(head_is_item=True, tail_is_item=False))
    kinds = [(kind, file) for kind in ("entity", "relation") for file in source.all(f"{kind}_embedding.vec")]
    if kinds:
        vectors = pl.concat(_vectors(source, file).with_columns(kind=pl.lit(kind)) for kind, file in kinds)
        tables.vectors = vectors.unique(["kind", "name"], keep="first", maintain_order=True)
    return tables


def _impressions(sheet: Sheet) -> pl.DataFrame:
    shown = sheet.required("shown").str.strip_chars_end()
    labelled = shown.str.head(16).str.contains("-", literal=True)  # the large test set has no labels
    sheet.refuse(labelled & ~shown.str.tail(2).is_in(["-0", "-1"]), "shown", "is cut off")
    clicks = shown.str.extract_all(r"[^ ]+-1").list.eval(pl.element().str.strip_suffix("-1"))
    skipped = pl.when(labelled).then(shown).str.replace_all(r"[^ ]+-1( +|$)|-0\b", "").str.strip_chars().str.split(" ")
    skipped = skipped.list.filter(pl.element() != "").cast(IMPRESSIONS["skipped"])
    time = sheet.time("time", "%m/%d/%Y %I:%M:%S %p")
    return pl.select(sheet.required("user"), time, sheet["history"], item=clicks, skipped=skipped)


def _labelled(logs: list[pl.DataFrame]) -> pl.DataFrame:
    """The impressions that have a click. Of several files, the one that starts last is the publisher's test."""
    clicked = [log.filter(pl.col("item").list.len() > 0) for log in logs]
    starts = sorted(start for log in clicked if (start := log["time"].to_physical().min()) is not None)
    is_test = pl.col("time").to_physical().min() == starts[-1] if len(set(starts)) > 1 else False
    renamed = (log.with_columns(clicked="item", is_test=is_test) for log in clicked)
    return pl.concat(log.select(*IMPRESSIONS).cast(IMPRESSIONS) for log in renamed)


def _events(source: Source, impressions: pl.DataFrame) -> pl.DataFrame:
    """Each user's history once, then the clicks.

    A history is repeated on every row of its user and has no times. It is taken from the user's earliest row, so that
    it holds none of the clicks, and is dated one second before the log begins.
    """
    impressions = impressions.sort("time", maintain_order=True)
    before = pl.col("time").min() - pl.duration(seconds=1)
    first = impressions.select("user", "history", time=before).filter(pl.col("user").is_first_distinct())
    versions = impressions.select(pl.struct("user", pl.col("history").hash()).n_unique()).item()
    source.drop("a later, different history of the same user", versions - len(first))
    source.drop("an impression with no click", int((impressions["item"].list.len() == 0).sum()))
    earlier = first.select("user", "time", item=pl.col("history").str.split(" ")).explode("item")
    return pl.concat([earlier.filter(pl.col("item") != ""), impressions.drop("history").explode("item")])


def _news(sheet: Sheet) -> pl.DataFrame:
    sheet.required("item")
    mentions = pl.col("title_entity", "abstract_entity").str.extract_all(r'"WikidataId": *"[^"]+')
    entities = mentions.list.eval(pl.element().str.extract(r'([^"]+)$')).list.unique(maintain_order=True)
    return sheet.frame.select(_NEWS).with_columns(entities)


def _vectors(source: Source, file: TextFile) -> pl.DataFrame:
    width = len(next(file.lines(), "").split()) - 1

    def convert(sheet: Sheet) -> pl.DataFrame:
        fields = sheet["line"].str.strip_chars().str.split("\t")
        vector = fields.list.slice(1).cast(pl.List(pl.Float32), strict=False)
        sheet.refuse(vector.list.drop_nulls().list.len() != width, "line", f"is not a name and {width} numbers")
        return pl.select(name=fields.list.first(), vector=vector)

    return read_rows(source, Delimited(file, ["line"], WHOLE_LINES), convert)


FORMAT = Format(
    read,
    required=("behaviors.tsv",),
    optional=("news.tsv", "entity_embedding.vec", "relation_embedding.vec"),
    page="https://msnews.github.io/",
    offers=("graph", "text"),
    split={"protocol": "random-per-user"},
)
