"""Users' own files."""

import gzip
from datetime import datetime, timedelta

import polars as pl
import pytest
from helpers import Ingested
from polars.testing import assert_frame_equal

from nextitem.base.errors import InputError

START = datetime(2024, 3, 12, 9, 5)
ROWS = [
    (session, item, START + timedelta(hours=7 * number))
    for number, (session, item) in enumerate([("01", "007"), ("01", "7"), ("1", "商品"), ("1", "NA"), ("x", "é 1")])
]
CLEAN = pl.DataFrame(ROWS, schema=["session", "item", "time"], orient="row").select("item", "session", "time")


def csv(header="session,item,time", line="{},{},{}", time=datetime.isoformat):
    return "\n".join([header, *(line.format(session, item, time(moment)) for session, item, moment in ROWS)]) + "\n"


def spelt(pattern, shift=0):
    return csv(line='{},{},"{}"', time=lambda moment: (moment + timedelta(hours=shift)).strftime(pattern))


def epoch(scale, form="{:.0f}"):
    return csv(time=lambda moment: form.format((moment - datetime(1970, 1, 1)).total_seconds() * scale))


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", beside=None, **columns):
        (tmp_path / "in").mkdir(exist_ok=True)
        for file, text in {name: content, **(beside or {})}.items():
            (tmp_path / "in" / file).write_bytes(text if isinstance(text, bytes) else text.encode())
        return Ingested(tmp_path / "in", tmp_path / "out", **columns)

    return read


SAME = {
    "clean": csv(),
    "semicolons": csv().replace(",", ";"),
    "tabs": csv().replace(",", "\t"),
    "byte-order mark": "\ufeff" + csv(),
    "CRLF": csv().replace("\n", "\r\n"),
    "CR": csv().replace("\n", "\r"),
    "no last newline": csv().rstrip(),
    "header case": csv("Session ID,ITEM_ID,Timestamp"),
    "title rows": "Item, by day\nexported today,,\n\n" + csv(),
    "sep line": "sep=;\n" + csv().replace(",", ";"),
    "empty rows": csv().replace("\n", "\n\n,,\n  \n,\n"),
    "quotes": csv('"session","item","time"', '"{}","{}","{}"'),
    "padding": csv("session , item , time", "{} , {} , {} "),
    "empty columns": csv("session,item,time,,", "{},{},{},,"),
    "repeated header": csv().replace("\nx", "\nsession,item,time\nx"),
    "date beside time": csv("session,item,date,time", time=lambda moment: moment.strftime("%Y-%m-%d,%H:%M:%S")),
    "Z": spelt("%Y-%m-%dT%H:%M:%S.000Z"),
    "UTC": spelt("%Y-%m-%d %H:%M:%S UTC"),
    "offset": spelt("%Y-%m-%dT%H:%M:%S+02:00", shift=2),
    "short offset": spelt("%Y-%m-%d %H:%M:%S-05", shift=-5),
    "seconds": epoch(1),
    "float seconds": epoch(1, "{:.1f}"),
    "milliseconds": epoch(1000),
    "nanoseconds": epoch(10**9),
    "compact": spelt("%Y%m%d%H%M%S"),
    "day first": spelt("%d/%m/%Y %H:%M"),
    "month first": spelt("%-m/%-d/%y %-I:%M %p"),
    "dots": spelt("%d.%m.%Y %H:%M:%S"),
    "slashes": spelt("%Y/%-m/%-d %-H:%M"),
    "month name": spelt("%d-%b-%Y %H:%M"),
    "long month name": spelt("%B %-d, %Y %I:%M:%S %p"),
    "mail": spelt("%a, %d %b %Y %H:%M:%S GMT"),
    "mixed spellings": csv().replace("2024-03-12T09:05:00", "12 Mar 2024 9:05"),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_equals_the_clean_one(read, name):
    assert_frame_equal(read(SAME[name]).events, CLEAN)


def test_gzip_json_lines_and_parquet(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(csv().encode()))
    CLEAN.write_ndjson(tmp_path / "a.jsonl")
    zoned = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    CLEAN.with_columns(zoned, pl.col("item").cast(pl.Categorical)).write_parquet(tmp_path / "a[1].parquet")
    for name in "a.csv.gz", "a.jsonl", "a[1].parquet":
        assert_frame_equal(Ingested(tmp_path / name, tmp_path / "out").events, CLEAN)


def serial(moment):
    return f"{(moment - datetime(1899, 12, 30)) / timedelta(days=1):.10f}"


AMBIGUOUS = {
    "columns.encoding": (csv().encode("gb18030"), {"encoding": "gb18030"}),
    r"utf-8 text.*columns.encoding": (csv().encode("utf-16"), {"encoding": "utf-16"}),
    "columns.time_format": (csv(time=serial), {"time_format": "days"}),
    "columns.timezone": (csv().replace("T09:05:00", "T10:05:00+01:00"), {"timezone": "UTC"}),
    "columns.time": (csv("session,item,time,timestamp", "{},{},{},0"), {"time": "time"}),
    "columns.item": (csv("session,thing,time"), {"item": "Thing"}),
}


@pytest.mark.parametrize("message", AMBIGUOUS)
def test_an_ambiguous_file_names_the_setting_that_settles_it(read, message):
    content, setting = AMBIGUOUS[message]
    with pytest.raises(InputError, match=rf"events.csv, line \d.*{message}"):
        read(content)
    assert_frame_equal(read(content, **setting).events, CLEAN)


def test_day_or_month_first_is_never_guessed(read):
    content = "session,item,time\n1,a,01/02/2024\n1,b,02/01/2024\n"
    with pytest.raises(InputError, match=r"line 2.*01/02/2024.*columns\.date_order"):
        read(content)
    assert read(content, date_order="day-first").events["time"].dt.month().to_list() == [2, 1]
    assert read(content, date_order="month-first").events["time"].dt.month().to_list() == [1, 2]


BAD = {
    r"events.csv is empty": "",
    r"holds no events": "session,item,time\n",
    r"line 1: there is no time or position column": "session,item\n1,a\n",
    r"line 1: there is no session or user column": "item,time\na,1\n",
    r"line 1: two columns are named 'item'": "session,item,item,time\n",
    r"line 7: 2 fields where 3": csv() + "y,9",
    r"line 7: 4 fields where 3": csv() + "y,9,1,2024-01-01\n",
    r"line 9: time 'soon' is not a time": "A title\n" + csv() + "\ny,9,soon\n",
    r"line 7: time '2024-02-30T00:00:00' is not a time": csv() + "y,9,2024-02-30T00:00:00\n",
    r"line 7: time is empty": csv() + "y,9,\n",
    r"line 7: time '17102' is far from the other": epoch(1) + "y,9,17102",
    r"line 2: time '1.71E\+12' was rounded": epoch(1000, "{:.2E}"),
    r"line 2: item '1.23457E\+11' is an id that a spreadsheet": "session,time,item\n1,1,1.23457E+11\n",
    r"line 2: a quote opens": 'session,time,item\n1,1,"a\n1,2,b\n1,3,c\n',
    r"line 3: a quote opens": 'session,time,item\n1,1,a\n1,2,"b\n1,3,"c\n1,4,d\n',
    r"line 4: rating 'good' is not a number": 'session,time,item,rating,note\n1,1,a,4,"two\nlines"\n1,2,b,good,\n',
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_leaves_no_output(read, tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(BAD[message])
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("events.csv.gz", gzip.compress(csv().encode() * 50)[:-30], "cannot be read"),
        ("events.jsonl", '{"session": 1, "item": 2, "time": 3}\n\n{"session": 1, "it', "line 3"),
        ("events.parquet", b"PAR1 and no more", "not a whole Parquet"),
    ],
    ids=["gzip", "jsonl", "parquet"],
)
def test_a_cut_off_file_is_refused(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_rows_without_an_item_are_counted(read):
    result = read(csv() + "y,,2024-01-01T00:00:00\n")
    assert (result.facts["rows_read"], result.facts["dropped"]) == ({"events.csv": 6}, {"no item id": 1})


def test_several_files_as_a_folder_or_a_glob(read, tmp_path):
    header, *lines = csv().splitlines(keepends=True)
    second = "SessionId;Item;Time\n" + "".join(lines[4:]).replace(",", ";")
    assert_frame_equal(read(header + "".join(lines[:4]), "jan.csv", {"march.csv": second}).events, CLEAN)
    assert_frame_equal(Ingested(tmp_path / "in" / "*.csv", tmp_path / "out").events, CLEAN)
    assert len(Ingested(tmp_path / "in", tmp_path / "out", files="ma*").events) == 1
    with pytest.raises(InputError, match=r"march\.csv, line 3"):
        read(second + "y;9;never\n", "march.csv")


def test_a_shops_export_needs_no_settings(read):
    rows = [f"2019-10-01 00:00:{n:02} UTC,view,{n},electronics.audio,acme,{n}.50,u1,s1,red" for n in range(40)]
    rows += ["2019-10-02 00:00:00 UTC,cart,0,,acme,99.00,u1,s2,red", "2019-10-02 00:00:01 UTC,view,x,,,,u1,s2,"]
    header = "event_time,event_type,product_id,category_code,brand,price,user_id,user_session,theme"
    result = read("\n".join([header, *rows]))
    assert result.events.columns == ["item", "session", "user", "time", "action"]
    first = result.item("0")
    assert (first["taxonomy"], first["attribute.brand"]) == (["electronics", "audio"], ["acme"])
    assert first["attribute.price"] == ["0.5 to 3.5"]  # its earliest price, not the later one
    assert result.items["attribute.price"].drop_nulls().n_unique() == 10
    assert result.item("x")["taxonomy"] is None
    assert result.facts["unused_columns"] == ["theme"]


def test_items_triples_and_pictures_join_by_id(read, tmp_path):
    (tmp_path / "in" / "images").mkdir(parents=True)
    (tmp_path / "in" / "images" / "007.JPG").touch()
    items = 'Item ID;Title;Plot;Genre;Category;Price\n007;"A; b";c|d;x| y;p > q >r;"1.234,50 €"\nnew;;;;p;2,5\n'
    result = read(
        csv(), beside={"items.csv": items, "triples.tsv": "head\trelation\ttail\n007\tsequel\t7\n7\tby\tme\n"}
    )
    assert result.item("007") == {
        "item": "007",
        "title": "A; b",
        "text": "A; b. c|d",
        "taxonomy": ["p", "q", "r"],
        "image": "images/007.JPG",
        "attribute.genre": ["x", "y"],
        "attribute.price": ["2.5 to 1234.5"],
    }
    assert set(result.items["item"]) == {"new", *CLEAN["item"]}
    facts = {
        ("007", "sequel", "7", True, True),
        ("7", "by", "me", True, False),
        ("007", "genre", "genre:y", True, False),
    }
    assert facts <= set(result.triples.rows())


def test_other_spellings_of_attributes_and_actions(read):
    events = "user,item,position,action\n1,a,1,View\n1,b,2,view\n"
    clean = read(events, beside={"items.csv": "item,brand,year,price\na,A B,1995,12.5\nb,A B,2001,\n"})
    typed = "item,brand,year,price\na,A\u00a0B,1995.0,\uff11\uff12.\uff15\nb,\uff21 B,2001.0,#DIV/0!\nTotal,,,12.5\n"
    result = read(events, beside={"items.csv": typed})
    assert_frame_equal(result.items, clean.items)
    assert (result.events["action"].to_list(), result.facts["dropped"]) == (["view"] * 2, {"a row of totals": 1})


def test_a_comma_that_could_be_either_mark_is_not_guessed(read):
    content = "user;item;position\n1;a;1,000\n1;b;2\n"
    with pytest.raises(InputError, match=r"line 2.*columns\.decimal"):
        read(content)
    assert read(content, decimal=".").events["position"].to_list() == [1000, 2]
    assert read(content.replace("1,000", "1,5")).events["position"].to_list() == [1.5, 2]


def test_a_blank_line_in_a_late_block_neither_loses_nor_repeats_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("nextitem.datasets.parsing.delimited._BLOCK_BYTES", 200)
    rows = [f"u,{n},{n}" for n in range(500)]
    (tmp_path / "events.csv").write_text("\n".join(["user,item,position", *rows[:400], "  ", *rows[400:]]))
    assert Ingested(tmp_path / "events.csv", tmp_path / "tables").events["item"].to_list() == list(map(str, range(500)))
