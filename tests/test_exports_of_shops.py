"""Folders as shops really fill them: no row vanishes, files agree with each other, and limits hold."""

import bz2
import gzip
import json
import lzma
import uuid
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal
from io import BytesIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from helpers import Ingested, prepare
from polars.testing import assert_frame_equal

from nextitem.base.errors import InputError


def week(number):
    """Thirty sessions of four events."""
    start = datetime(2024, 3, 13) + timedelta(weeks=number)
    rows = [
        (
            str(100 + (session * 7 + step) % 40),
            f"s{30 * number + session}",
            start + timedelta(hours=5 * session, minutes=step),
        )
        for session in range(30)
        for step in range(4)
    ]
    return pl.DataFrame(rows, ["item", "session", "time"], orient="row")


FIRST, SECOND = week(0), week(1)
BOTH = pl.concat([FIRST, SECOND])


def saved(write):
    write(file := BytesIO())
    return file.getvalue()


def parquet(frame, **arrays):
    table = frame.to_arrow()
    for name, array in arrays.items():
        table = table.set_column(table.column_names.index(name), name, array)
    return saved(lambda file: pq.write_table(table, file))


def workbook(**sheets):
    def write(file):
        with xlsxwriter.Workbook(file) as book:
            for name, frame in sheets.items():
                frame.write_excel(book, name, position="B3")

    return saved(write)


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            content = content.write_csv() if isinstance(content, pl.DataFrame) else content
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "in"

    return folder


@pytest.fixture
def read(folder, tmp_path):
    def read(contents, format_name="table", **columns):
        result = Ingested(folder(contents), tmp_path / "out", format_name, **columns)
        rows = sum(count for name, count in result.facts["rows_read"].items() if "item" not in name)
        assert rows == len(result.events) + sum(result.facts["dropped"].values())
        return result

    return read


TEXT = SECOND.write_csv().encode()
NUMBERS = SECOND.with_columns(pl.col("item").cast(pl.Int64))
NEXT_WEEK = {
    "week2.txt": SECOND.write_csv(separator="\t"),
    "week2.dat": SECOND,
    "week2": SECOND,
    "week2.csv.gz": gzip.compress(TEXT),
    "week2.csv.bz2": bz2.compress(TEXT),
    "week2.CSV.XZ": lzma.compress(TEXT),
    "week2.csv.zst": pa.compress(TEXT, "zstd", asbytes=True),
    "week2.json": NUMBERS.write_json(),
    "week2-lines.json": SECOND.write_ndjson(),
    "week2-wrapped.json": json.dumps({"events": json.loads(SECOND.write_json())}, indent=2),
    "week2.xlsx": workbook(Orders=NUMBERS),
    "week2-sheets.xlsx": workbook(Monday=NUMBERS[:50], Tuesday=SECOND[50:]),
    "week2-floats.csv": SECOND.with_columns(pl.col("item") + ".0"),
    "week2-seconds.csv": SECOND.with_columns(pl.col("time").dt.epoch("s")),
    "week2-american.csv": SECOND.with_columns(pl.col("time").dt.strftime("%m/%d/%Y %H:%M")),
    "week2-decimals.parquet": parquet(SECOND, item=pa.array(map(Decimal, SECOND["item"]), pa.decimal128(38, 9))),
    "week2-bytes.parquet": parquet(SECOND.with_columns(pl.col("item").cast(pl.Binary))),
    "week2-nested.jsonl": SECOND.group_by("session", maintain_order=True)
    .agg(events=pl.struct(aid="item", ts="time"))
    .write_ndjson(),
    "week2-lists.parquet": parquet(SECOND.group_by("session", maintain_order=True).agg(items="item", times="time")),
}


@pytest.mark.parametrize("name", NEXT_WEEK)
def test_next_weeks_file_is_read_on_its_own_terms(read, name):
    beside = {"README.md": "Our log", "notes.txt": "Exported on Monday,\nby the usual job\n", ".hidden.csv": "x"}
    assert_frame_equal(read({"events.csv": FIRST, name: NEXT_WEEK[name], **beside}).events, BOTH)


@pytest.mark.parametrize(
    ("name", "content"),
    [("users.csv", "user,age\nu,3\n"), ("week2.avro", b"Obj\1"), ("week2.bin", b"\0\1"), ("w.txt", "a,b\n" * 5)],
)
def test_a_table_that_cannot_be_events_stops_the_run(read, name, content):
    with pytest.raises(InputError, match=rf"{name}.*columns\.files"):
        read({"events.csv": FIRST, name: content})
    assert len(read({}, files="events*").events) == len(FIRST)


def test_hive_folders_give_their_columns_and_sparks_own_files_are_no_data(read):
    files = {"_SUCCESS": "", "_temporary/0/part-9.csv": SECOND, "day=x/part-1.csv": ""}
    files["event_type=add%20to%20cart/date=2024-03-13/part-0.parquet"] = parquet(FIRST.drop("time"))
    events = read(files).events
    assert events.select("action", "time").unique().rows() == [("add to cart", datetime(2024, 3, 13))]
    assert len(events) == len(FIRST)


def test_parquet_with_offsets_and_uuids(read):
    names = [uuid.uuid5(uuid.NAMESPACE_URL, name) for name in FIRST["session"]]
    time = FIRST["time"].to_arrow().cast(pa.timestamp("us", "+05:30"))
    paris = SECOND.with_columns(pl.col("time").dt.convert_time_zone("Europe/Paris"))
    session = pa.array([name.bytes for name in names], pa.uuid())
    events = read({"1.parquet": parquet(FIRST, time=time, session=session), "2.parquet": parquet(paris)}).events
    assert events["time"].equals(BOTH["time"])
    assert events["session"][0] == str(names[0])


def test_a_file_without_a_header(read):
    files = {"log.csv": FIRST.write_csv(include_header=False), "log2.csv": SECOND}
    for advice_of_old in {}, {"item": "100", "session": "s0"}:
        with pytest.raises(InputError, match=r"log\.csv, line 1: there is no header.*columns\.header"):
            read(files, **advice_of_old)
    assert_frame_equal(read(files, header="item,session,time").events, BOTH)


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_never_swallow_rows(read, separator):
    titles = ["Song"] * 10 + ['"Heroes (live'] + ["Song"] * 50 + ['Blue 12"'] + ["Song"] * 58
    files = {"log.txt": FIRST.with_columns(title=pl.Series(titles)).write_csv(separator=separator, quote_style="never")}
    with pytest.raises(InputError, match=r"line 12: a quote opens here and swallows 51 .*columns\.quoting=none"):
        read(files)
    assert_frame_equal(read(files, quoting="none").events, FIRST)


@pytest.mark.parametrize("title", ['The "Long" Road; a guide', 'A 12" single', '"Hi"'])
def test_quotes_behind_backslashes(read, title):
    escaped = title.replace('"', '\\"')
    assert (
        read({"log.csv": FIRST, "items.csv": f'item;title\n100;"{escaped}"\n101;"B"\n'}).item("100")["title"] == title
    )


def test_one_file_may_have_settings_of_its_own(read):
    files = {"log.csv": FIRST, "items.txt": "item\ttitle\n100\tCafé\n".encode("utf-16")}
    with pytest.raises(InputError, match=r"columns\.per_file\.items\.txt\.encoding"):
        read(files)
    assert read(files, per_file={"items.txt": {"encoding": "utf-16"}}).item("100")["title"] == "Café"


def test_the_items_beside_a_file_are_read(folder, tmp_path):
    path = folder({"log.csv": FIRST, "items.json": '[{"id": 100, "name": "Mug"}]', "other.csv": "x"}) / "log.csv"
    assert Ingested(path, tmp_path / "out").item("100")["title"] == "Mug"


def test_rows_in_two_files_count_once_and_repeats_within_a_file_stay(read):
    twice = pl.concat([FIRST[:1], FIRST])
    result = read({"1.csv": twice, "2.parquet": parquet(BOTH[60:]), "3.csv": twice})
    assert_frame_equal(result.events, pl.concat([FIRST[:1], BOTH]))
    assert result.facts["dropped"] == {"the same row is in another file": 60 + 121}


def test_without_a_clock_only_a_copy_counts_once(read):
    log = FIRST.select("item", user="session")
    assert len(read({"1.csv": log, "2.csv": log, "3.csv": log.reverse()}, file_order=True).events) == 2 * len(log)


def test_one_files_date_order_is_not_forced_on_another(read):
    april = week(3)[:80]
    files = {
        "1.csv": FIRST.with_columns(pl.col("time").dt.strftime("%d/%m/%Y %H:%M")),
        "2.csv": april.with_columns(pl.col("time").dt.strftime("%m/%d/%y %H:%M")),
    }
    with pytest.raises(InputError, match=r"2\.csv, line 2.*columns\.date_order"):
        read(files)
    assert_frame_equal(read(files, date_order="month-first").events, pl.concat([FIRST, april]))


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_a_days_file_takes_the_date_order_of_the_same_exports_other_files(read, spelling):
    def spelt(events, pattern=spelling):
        return events.with_columns(pl.col("time").dt.strftime(pattern))

    april = week(3)[:8]
    files = {"1.csv": spelt(april), "2.csv": spelt(FIRST)}
    assert_frame_equal(read(files).events, pl.concat([april, FIRST]))
    other_order = spelling.translate(str.maketrans("dm", "md"))
    with pytest.raises(InputError, match=r"1\.csv, line 2.*columns\.date_order"):
        read(files | {"3.csv": spelt(SECOND, other_order)})


def test_a_file_without_a_zone_beside_one_with(read):
    files = {"1.csv": FIRST.with_columns(pl.col("time").dt.replace_time_zone("UTC")), "2.csv": SECOND}
    with pytest.raises(InputError, match=r"2\.csv, line 2.*columns\.timezone"):
        read(files)
    assert_frame_equal(read(files, timezone="UTC").events, BOTH)


PADDED = pl.col("item").str.zfill(6)


@pytest.mark.parametrize(
    "files",
    [
        {"1.csv": FIRST.with_columns(PADDED), "2.csv": SECOND},
        {"1.csv": BOTH.with_columns(PADDED), "items.csv": BOTH.select("item").unique()},
        {"1.csv": BOTH, "items.csv": BOTH.select(PADDED).unique()},
    ],
)
def test_lost_leading_zeros(read, files):
    with pytest.raises(InputError, match=r"lost its leading zeros.*columns\.leading_zeros"):
        read(files)
    restored = read(files, leading_zeros="restore")
    assert_frame_equal(restored.events, BOTH.with_columns(PADDED))
    assert (len(restored.items), len(read(files, leading_zeros="distinct").items)) == (40, 80)


@pytest.mark.parametrize(
    "files",
    [
        {"1.parquet": parquet(NUMBERS.with_columns((pl.col("item") + 2**27).cast(pl.Float32)))},
        {"1.csv": SECOND.with_columns(item="123456789012" + pl.col("item") + "0000")},
        {"1.csv": SECOND.with_columns(item=pl.lit("1.234568e+18"))},
    ],
)
def test_rounded_ids_are_refused(read, files):
    with pytest.raises(InputError, match="Export the column again as text"):
        read(files)


RESTARTED = SECOND.with_columns(FIRST["session"])


@pytest.mark.parametrize("files", [{"1.csv": FIRST, "2.csv": RESTARTED}, {"1.csv": pl.concat([FIRST, RESTARTED])}])
def test_session_numbers_that_start_again(read, files):
    with pytest.raises(InputError, match=r"line \d+: session 's0'.*columns\.session_ids"):
        read(files)
    assert read(files, session_ids="restart").events["session"].n_unique() == 60
    assert read(files, session_ids="unique").events["session"].n_unique() == 30


def test_other_users_prove_that_session_numbers_started_again(read):
    files = {"1.csv": FIRST.with_columns(user=pl.lit("a")), "2.csv": RESTARTED.with_columns(user=pl.lit("b"))}
    assert read(files).events["session"].n_unique() == 60


def test_sessions_may_run_on_into_the_next_file(read):
    assert read({"1.csv": FIRST[::2], "2.csv": FIRST[1::2]}).events["session"].n_unique() == 30


@pytest.mark.parametrize(("year", "setting"), [(2037, "until"), (1970, "since")])
def test_a_time_far_from_the_others(read, year, setting):
    files = {"1.csv": pl.concat([FIRST, FIRST[:1].with_columns(time=datetime(year, 1, 1))])}
    with pytest.raises(InputError, match=rf"line 122: time '{year}.*columns\.{setting}=") as error:
        read(files)
    bound = str(error.value).partition("=")[2][:10]
    assert_frame_equal(read(files, **{setting: bound}).events, FIRST)


@pytest.mark.parametrize("word", ["NULL", "NA", "\\N", "nan", "(not set)"])
def test_a_missing_value_is_no_item(read, word):
    result = read({"1.csv": FIRST.with_columns(pl.col("item").replace("100", word))})
    assert result.facts["dropped"] == {"no item id": (FIRST["item"] == "100").sum()}


@pytest.mark.parametrize(
    ("settings", "condition"),
    [
        ({"keep": {"Country": "france,Spain"}}, pl.col("country") != "UK"),
        ({"drop": {"country": ["U*", None]}}, pl.col("country") != "UK"),
        ({"keep": {"price": ">=1.5"}, "drop": {"item": 101}}, (pl.col("price") >= 1.5) & (pl.col("item") != "101")),
        ({"block": "100,11?"}, ~pl.col("item").str.contains("100|11.")),
        ({"since": "2024-03-14", "until": "2024-03-15"}, pl.col("time").dt.day() == 14),
    ],
)
def test_filters_and_blocked_items(read, settings, condition):
    log = FIRST.with_columns(country=pl.Series(["France", "UK", "Spain"] * 40), price=pl.Series([1.0, 1.5] * 60))
    result = read({"1.csv": log}, **settings)
    assert_frame_equal(result.events, log.filter(condition).select(FIRST.columns))
    assert set(result.items["item"]) == set(result.events["item"])


def test_filters_apply_to_a_publishers_files(read):
    ratings = "userId,movieId,rating,timestamp\n1,1,5,900000000\n1,2,1,900000001\n1,3,4,900000002\n"
    result = read({"ratings.csv": ratings}, "movielens", keep={"rating": ">3"}, block="3")
    assert result.events["item"].to_list() == ["1"]


def test_the_items_file_wins_and_events_fill_its_gaps(read):
    log = FIRST.with_columns(title=pl.lit("Broke in a week"), brand=pl.lit("Old"))
    result = read({"1.csv": log, "items.csv": "item,title,brand\n100,Mug,Acme\n101,Cup,\n"})
    assert [result.item("100")[key] for key in ("title", "text", "attribute.brand")] == ["Mug", "Mug", ["Acme"]]
    assert result.item("101")["attribute.brand"] == ["Old"]


@pytest.mark.parametrize(("header", "settings"), [("Description", {}), ("Bezeichnung", {"title": "bezeichnung"})])
def test_a_products_name(read, header, settings):
    assert read({"1.csv": FIRST.with_columns(pl.lit("Mug").alias(header))}, **settings).item("100")["title"] == "Mug"


@pytest.mark.parametrize(
    "spell",
    [list, str, json.dumps, lambda values: str(values)[1:-1], lambda values: "{" + ",".join(values) + "}"],
    ids=["list", "Python", "JSON", "RecBole", "PostgreSQL"],
)
def test_lists_are_paths_or_several_values(read, spell):
    rows = [(["Beauty", "Hair Care"], ["Noir", "Kids' Films"]), (["Toys", "Cars"], ["Action", "Noir"])]
    items = [{"item": 100 + n, "categories": spell(path), "genres": spell(tags)} for n, (path, tags) in enumerate(rows)]
    item = read({"1.csv": FIRST, "items.json": json.dumps(items)}).item("100")
    assert (item["taxonomy"], item["attribute.genres"]) == rows[0]


def test_categories_that_are_tags_are_no_path(read):
    items = """item,categories\n100,"['Action', 'Noir']"\n101,"['Noir', 'War']"\n"""
    item = read({"1.csv": FIRST, "items.csv": items}).item("100")
    assert (item["taxonomy"], item["attribute.categories"]) == (["Action"], ["Action", "Noir"])


def test_a_price_range_is_missing_and_counted(read):
    result = read({"1.csv": FIRST, "items.csv": "item,price\n100,$5.00 - $9.99\n101,$4.99\n102,$7\n"})
    assert (result.item("100")["attribute.price"], result.facts["unreadable_values"]) == (None, {"price": 1})


def test_recboles_given_split_and_its_items_file(folder, tmp_path):
    def cases(*ends):
        rows = [f"{user}\t{' '.join(map(str, range(max(0, end - 3), end)))}\t{end}" for user in "abc" for end in ends]
        return "\n".join(["user_id:token\titem_id_list:token_seq\titem_id:token", *rows])

    files = {"x.train.inter": cases(1, 2, 3, 4), "x.valid.inter": cases(5), "x.test.inter": cases(6)}
    split, summary = prepare(folder(files | {"x.item": "title:token\tid:token\nMug\t2\n"}), tmp_path, "recbole")
    assert [summary[key] for key in ("protocol", "events", "valid_cases", "test_cases")] == ["given", 21, 3, 3]
    assert split.titles[split.item_ids.index("2")] == "Mug"


def test_a_table_is_not_read_as_sessions(read):
    for text in FIRST.write_csv(separator="\t"), FIRST.write_csv(include_header=False):
        with pytest.raises(InputError, match=r"train\.txt, line 1: this is a table"):
            read({"train.txt": text, "test.txt": text}, "sessions")


def zipped(content):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("2.csv", content)

    return saved(write)


LONG_LINE = BOTH.write_csv() + "x" * 9_000_000 + ",s,2024-03-13T00:00:00\n"
PAST_A_LIMIT = {
    r"line 242: this is over the limit of 8,000,000 characters": {"2.csv": LONG_LINE},
    r"2.jsonl, line 1: this is over the limit": {"2.jsonl": json.dumps({"item": LONG_LINE})},
    r"line 1: there are 10,001 columns": {"2.csv": ",".join(f"c{n}" for n in range(10_001))},
    r"2.csv.gz, line 242: this expands to over 200 times": {"2.csv.gz": gzip.compress(LONG_LINE.encode())},
    r"2.zip/2.csv: this expands": {"2.zip": zipped(LONG_LINE)},
    r"items.csv, line 3: category .* limit of 32": {"items.csv": "item,category\n1,a\n2," + ">".join("a" * 33)},
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(read, monkeypatch, message):
    monkeypatch.setattr("nextitem.datasets.parsing.limits.UNCHECKED_BYTES", 1_000_000)
    with pytest.raises(InputError, match=message):
        read({"1.csv": FIRST} | PAST_A_LIMIT[message])


def cells(*rows):
    def write(file):
        with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)

    return saved(write)


def json_lines(records):
    return "\n".join(map(json.dumps, records))


RECORDS = json.loads(FIRST.write_json())
SESSIONS = FIRST.group_by("session", maintain_order=True).agg("item", pl.col("time").first())
DAY, CLOCK = pl.col("time").dt.date(), pl.col("time").dt.time().cast(pl.String)
FIRST_WEEK = {
    "invoice-time.csv": FIRST.select("item", "session", InvoiceDate=DAY, InvoiceTime=CLOCK),
    "order-time.csv": FIRST.select("item", "session", date=DAY, order_time=CLOCK),
    "guarded.csv": FIRST.with_columns(item='="' + pl.col("item") + '"').write_csv(quote_style="never"),
    "nested.jsonl": json_lines(record | {"item": {"id": record["item"]}} for record in RECORDS),
    "nan.jsonl": json_lines(record | {"weight": float("nan")} for record in RECORDS),
    "envelope.json": json.dumps({"meta": {"page": 1}, "data": {"events": RECORDS}}),
    "000000_0": parquet(FIRST),
}


@pytest.mark.parametrize("name", FIRST_WEEK)
def test_one_week_in_other_shapes(read, name):
    assert_frame_equal(read({name: FIRST_WEEK[name]}).events, FIRST)


def test_fractions_of_a_second_of_any_length(read):
    fractions = {".120": 120_000, ".5": 500_000, "": 0, ".000123": 123, ".123456789": 123_456}
    rows = "".join(f"a,s,2024-03-13T00:00:00{fraction}Z\n" for fraction in fractions)
    times = read({"events.csv": "item,session,time\n" + rows}).events["time"]
    assert times.dt.microsecond().to_list() == list(fractions.values())


@pytest.mark.parametrize(
    "spell",
    ["|".join, ", ".join, " ".join, lambda ids: f"[{' '.join(ids)}]", lambda ids: str([{"sku": i} for i in ids])],
)
def test_a_cell_lists_a_sessions_items(read, spell):
    sessions = SESSIONS.select("session", "time", items=pl.Series(map(spell, SESSIONS["item"].to_list())))
    assert read({"orders.csv": sessions}).events["item"].equals(FIRST["item"])


def test_an_id_in_braces_is_no_list(read):
    events = FIRST.with_columns(item="{AB-" + pl.col("item") + "}")
    assert_frame_equal(read({"events.csv": events}).events, events)


def test_long_ids_in_a_workbook_must_be_text(read):
    rows = [(10**17 + int(item), session, time) for item, session, time in FIRST.rows()]
    with pytest.raises(InputError, match=r"row 2: item .* lost its last digits"):
        read({"events.xlsx": cells(FIRST.columns, *rows)})
    as_text = cells(FIRST.columns, *((str(item), *rest) for item, *rest in rows))
    assert read({"events.xlsx": as_text}).events["item"].to_list() == [str(row[0]) for row in rows]


def test_a_workbook_without_a_header(read):
    assert_frame_equal(read({"events.xlsx": cells(*FIRST.rows())}, header="item,session,time").events, FIRST)


@pytest.mark.parametrize("name", ["items.xlsx", "items.json"])
def test_items_under_a_title(read, name):
    files = {
        "items.xlsx": cells(["Product"], ["SKU", "Name"], [100, "Mug"]),
        "items.json": json.dumps({"products": [{"id": 100, "name": "Mug"}]}),
    }
    assert read({"events.csv": FIRST, name: files[name]}).item("100")["title"] == "Mug"


def test_a_column_of_lists_in_one_file_and_of_text_in_another(read):
    lists = FIRST.with_columns(genre=["a", "b"]).write_ndjson()
    result = read({"1.jsonl": lists, "2.csv": SECOND.with_columns(genre=pl.lit("c"))})
    assert result.item("100")["attribute.genre"] == ["a", "b"]


def test_an_overlap_counts_once_although_one_file_has_lost_its_seconds(read):
    exact = FIRST.with_columns(pl.col("time") + timedelta(seconds=12.5))
    assert read({"1.csv": exact, "2.csv": BOTH[60:]}).facts["dropped"] == {"the same row is in another file": 60}


def test_session_ids_that_have_lost_their_zeros(read):
    numbered = BOTH.with_columns(pl.col("session").str.strip_prefix("s"))
    with pytest.raises(InputError, match=r"2\.csv, line 2: session .* leading zeros"):
        read({"1.csv": numbered[:120].with_columns(pl.col("session").str.zfill(5)), "2.csv": numbered[60:]})


@pytest.mark.parametrize(
    ("events", "time", "bound"),
    [(FIRST, "9999-12-31", "until"), (FIRST.with_columns(pl.col("time").dt.epoch("s")), 0, "since")],
)
def test_a_placeholder_for_a_time_can_be_dropped(read, events, time, bound):
    files = {"events.csv": events.write_csv() + f"100,s1,{time}\n"}
    with pytest.raises(InputError, match=rf"line 122: .* columns\.{bound}"):
        read(files)
    assert_frame_equal(read(files, **{bound: {"since": "2020-01-01", "until": "2030-01-01"}[bound]}).events, FIRST)


def test_limits_hold_in_json_and_in_published_formats(read):
    with pytest.raises(InputError, match=r"line 1: there are 10,004 columns"):
        read({"ratings.csv": "userId,movieId,rating,timestamp" + ",c" * 10_000}, "movielens")
    with pytest.raises(InputError, match=r"line 10001: there are 10,005 columns"):
        read({"wide.jsonl": json_lines({f"c{number}": 1} for number in range(10_005))}, files="wide*")
    with pytest.raises(InputError, match=r"line 1: this is over the limit"):
        read({"long.json": json.dumps([{"item": "x" * 17_000_000}])}, files="long*")


def test_of_values_with_one_time_an_item_takes_the_first_and_shows_the_last_name(read):
    rows = pl.DataFrame({"brand": range(300_000)}).select(
        item=pl.lit("a"), session=pl.lit("s"), time=1_700_000_000, brand="brand", title="brand"
    )
    item = read({"events.parquet": parquet(rows)}).item("a")
    assert (item["attribute.brand"], item["title"]) == (["0"], "299999")
