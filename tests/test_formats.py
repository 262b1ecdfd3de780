"""The publishers' formats. Every file here is made up, in the layout of the real one."""

import shutil
import tarfile
import zipfile
from datetime import datetime

import polars as pl
import py7zr
import pytest
from helpers import Ingested, fit, prepare
from polars.testing import assert_frame_equal

from nextitem.base.errors import InputError
from nextitem.datasets.formats import find_format
from nextitem.datasets.synthetic.shop import ShopSettings, generate
from nextitem.datasets.synthetic.write import write_shop

PUBLIC = ["yoochoose", "diginetica", "kkbox", "jdata", "movielens", "mind"]
SMALL = ShopSettings(sessions=1500, items=150, users=200, days=20)


@pytest.fixture
def read(tmp_path):
    def read(format_name, files, encoding="utf-8"):
        (tmp_path / "in").mkdir(exist_ok=True)
        for name, text in files.items():
            (tmp_path / "in" / name).write_bytes(text.encode(encoding))
        return Ingested(tmp_path / "in", tmp_path / "out", format_name)

    return read


@pytest.mark.parametrize("name", PUBLIC)
def test_generated_files_give_every_table_and_lose_no_line(name, tmp_path):
    write_shop(tmp_path / "raw", name, SMALL)
    result = Ingested(tmp_path / "raw", tmp_path / "out", name)
    assert result.facts["synthetic"]
    assert result.items["taxonomy"].count() > 140
    assert len(result.triples) >= len(result.items)
    for file in (tmp_path / "raw").rglob("*.*"):
        if file.suffix != ".txt":
            assert result.facts["rows_read"][file.name] == len(file.read_text().splitlines()) - (file.suffix == ".csv")


@pytest.mark.parametrize("name", ["yoochoose", "diginetica", "jdata"])
def test_sessions_come_back_in_their_true_order(name, tmp_path):
    settings = SMALL.model_copy(update={"users": 10**7})
    write_shop(tmp_path / "raw", name, settings)
    split, _ = prepare(tmp_path / "raw", tmp_path, name, split={"protocol": "leave-one-out"})
    first_id = 214_500_000 if name == "yoochoose" else 1
    numbers = [int(split.item_ids[item]) - first_id for item in split.log.items]
    found = [numbers[start:end] for start, end in zip(split.log.offsets, split.log.offsets[1:], strict=False)]
    assert sorted(found) == sorted(generate(settings).events.group_by("session").agg("item")["item"].to_list())


def pack(folder, archive):
    if archive.suffix == ".7z":
        with py7zr.SevenZipFile(archive, "w") as opened:
            opened.writeall(folder, folder.name)
    else:
        kind = "zip" if archive.suffix == ".zip" else "gztar"
        shutil.move(shutil.make_archive(str(folder), kind, folder.parent, folder.name), archive)


@pytest.mark.parametrize(("name", "suffix"), [*zip(PUBLIC, ["7z", "zip", "tar.gz", *["zip"] * 3], strict=True)])
def test_an_archive_reads_like_its_folder_and_is_not_read_twice(name, suffix, tmp_path):
    write_shop(tmp_path / "raw", name, SMALL)
    expected = Ingested(tmp_path / "raw", tmp_path / "out", name)
    pack(tmp_path / "raw", tmp_path / f"data.{suffix}")
    shutil.copy(tmp_path / f"data.{suffix}", tmp_path / "raw")
    for path in tmp_path / f"data.{suffix}", tmp_path / "raw":
        result = Ingested(path, tmp_path / "out", name)
        assert result.facts == expected.facts
        assert_frame_equal(result.events, expected.events)
        assert_frame_equal(result.items, expected.items)


def test_kkbox_as_7z_files_inside_a_zip(tmp_path):
    write_shop(tmp_path / "raw", "kkbox", SMALL)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as outer:
        for file in (tmp_path / "raw").glob("*.csv"):
            with py7zr.SevenZipFile(tmp_path / "one.7z", "w") as inner:
                inner.write(file, file.name)
            outer.write(tmp_path / "one.7z", f"{file.name}.7z")
    packed, loose = (Ingested(tmp_path / path, tmp_path / "out", "kkbox") for path in ("all.zip", "raw"))
    assert_frame_equal(packed.items, loose.items)


@pytest.mark.parametrize("entry", ["../u.data", "a/../../u.data", "..\\u.data", "/u.data"])
def test_an_entry_that_points_outside_is_refused(entry, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo(entry), "1\t2\t3\t900000000\n")
    with pytest.raises(InputError, match=r"a\.zip: the entry .* points outside"):
        Ingested(tmp_path / "a.zip", tmp_path / "out", "movielens")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_link_in_an_archive_is_refused(tmp_path):
    link = tarfile.TarInfo("u.data")
    link.type, link.linkname = tarfile.SYMTYPE, "../other"
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
    with pytest.raises(InputError, match="is a link"):
        Ingested(tmp_path / "a.tar", tmp_path / "out", "movielens")


@pytest.mark.parametrize("suffix", ["zip", "7z", "tar.gz"])
def test_half_an_archive_is_refused(suffix, tmp_path):
    write_shop(tmp_path / "raw", "jdata", SMALL)
    pack(tmp_path / "raw", archive := tmp_path / f"data.{suffix}")
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(InputError, match="damaged, incomplete"):
        Ingested(archive, tmp_path / "out", "jdata")


@pytest.mark.parametrize("name", PUBLIC)
def test_missing_files_name_the_page_the_files_and_the_folder(name, tmp_path):
    with pytest.raises(InputError) as error:
        Ingested(tmp_path / "absent", tmp_path / "out", name)
    layout = find_format(name)
    assert all(part in str(error.value) for part in ["https://", layout.page, *layout.files, str(tmp_path / "absent")])


@pytest.mark.parametrize("name", PUBLIC)
def test_a_cut_off_line_is_named(name, tmp_path):
    write_shop(tmp_path / "raw", name, SMALL)
    file = max((tmp_path / "raw").rglob("*.*"), key=lambda path: path.stat().st_size)
    lines = file.read_text().splitlines()
    file.write_text("\n".join([*lines[:99], lines[99][:12]]))
    with pytest.raises(InputError, match=f"{file.name}, line 100:"):
        Ingested(tmp_path / "raw", tmp_path / "out", name)


def test_yoochoose_categories(read):
    clicks = "".join(f"1,2014-04-07T10:51:09.277Z,5,{category}\n" for category in ("S", "0", "2053060736", "11"))
    result = read("yoochoose", {"yoochoose-clicks.dat": clicks})
    assert result.events["time"][0] == datetime(2014, 4, 7, 10, 51, 9, 277000)
    assert (result.item("5")["taxonomy"], result.item("5")["attribute.brand"]) == (["11"], ["2053060736"])


def test_diginetica_with_the_other_header(read):
    views = "session_id;user_id;item_id;timeframe;eventdate\n1;NA;8;100000;2016-05-09\n1;4;9;9000;2016-05-10\n"
    events = read("diginetica", {"train-item-views.csv": views}).events
    assert events["user"].to_list() == [None, "4"]
    assert events["time"].to_list() == [datetime(2016, 5, 10, 0, 1, 40), datetime(2016, 5, 10, 0, 0, 9)]


def test_kkbox_keeps_the_rows_after_an_open_quote(read):
    files = {
        "train.csv": "msno,song_id,source_system_tab,target\nu,a,null,1\nu,b,,0\nu,c,search,1\n",
        "song_extra_info.csv": 'song_id,name,isrc\na,"Open,\nb,我們,TWUM79800043\nc,"Say ""hi"", then",USAB11600001\n',
        "songs.csv": "song_id,genre_ids,artist_name,composer,lyricist,language\na,1|2,X,P|  Q,,3.0\nb,1,X,,,-1.0\n",
    }
    result = read("kkbox", files)
    assert result.items["title"].to_list() == ['"Open', "我們", 'Say "hi", then']
    assert result.items["attribute.year"].to_list() == [None, ["1998"], ["2016"]]
    assert result.items["attribute.language"].to_list() == [["3"], None, None]
    assert result.item("a")["attribute.composer"] == ["P", "Q"]
    assert result.events.to_dict(as_series=False) == {
        "user": ["u"] * 3,
        "item": list("abc"),
        "action": [None, None, "search"],
    }


TITLE = "Misérables, Les: II (1995)"
RELEASES = {
    "100K": ({"u.data": "7\t1\t4\t900000000\n", "u.item": f"1|{TITLE}|||x|0|1{'|0' * 6}|1{'|0' * 10}\n"}, "latin-1"),
    "1M": (
        {"ratings.dat": "7::1::4::900000000\n", "movies.dat": f"1::{TITLE}::Action|Drama\n", "users.dat": ""},
        "latin-1",
    ),
    "10M": ({"ratings.dat": "7::1::4.0::900000000", "movies.dat": f"1::{TITLE}::Action|Drama\n"}, "utf-8"),
    "CSV": (
        {
            "ratings.csv": "userId,movieId,rating,timestamp\r\n7,1,4.0,900000000\r\n",
            "movies.csv": f'movieId,title,genres\r\n1,"{TITLE}",Action|Drama\r\n',
        },
        "utf-8",
    ),
}


@pytest.mark.parametrize("release", RELEASES)
def test_movielens_releases_agree_and_take_extras(read, release):
    files, encoding = RELEASES[release]
    result = read("movielens", files | {"items.csv": "movieId,director,plot\n1,A|B,Bread is stolen\n"}, encoding)
    assert result.events.rows() == [("7", "1", datetime(1998, 7, 9, 16), 4.0)]
    film = result.item("1")
    assert (film["title"], film["text"]) == (TITLE, f"{TITLE}. Bread is stolen")
    assert [film[f"attribute.{name}"] for name in ("genre", "year", "director")] == [
        ["Action", "Drama"],
        ["1995"],
        ["A", "B"],
    ]


def test_mind(read, tmp_path):
    behaviours = [
        "1\tU1\t11/12/2019 3:13:45 PM\tN1 N2\tN3-0 N11-1 N5-1",
        "2\tU1\t11/9/2019 12:00:01 AM\tN1 N2\tN6-1 N1-0",
        "3\tU2\t11/10/2019 1:00:00 AM\t\tN1-1",
        "4\tU3\t11/16/2019 1:00:00 AM\tN2\tN1 N5",
    ]
    entities = '[{"Label": "A \\"B\\"", "WikidataId": "Q5"}]'
    news = f'N1\tnews\tus\t"Open quote\t\turl\t{entities}\t[]\nN2\tsports\tgolf\t"Yes," he said\tMore\turl\t[]\t[]\n'
    result = read(
        "mind", {"behaviors.tsv": "\n".join(behaviours), "news.tsv": news, "entity_embedding.vec": "Q5\t0.5\t-1\t\n"}
    )
    by_user = result.events.sort("time", maintain_order=True).group_by("user").agg("item")
    assert dict(by_user.rows()) == {"U1": ["N1", "N2", "N6", "N11", "N5"], "U2": ["N1"], "U3": ["N2"]}
    assert result.items["title"].to_list()[:2] == ['"Open quote', '"Yes," he said']
    assert result.item("N2")["taxonomy"] == ["sports", "golf"]
    assert ("N1", "title_entity", "Q5", True, False) in result.triples.rows()
    assert pl.read_parquet(tmp_path / "out" / "vectors.parquet").rows() == [("Q5", [0.5, -1], "entity")]


def test_recbole_links_its_graph_to_the_items(read):
    header = "head_id:token\trelation_id:token\ttail_id:token\n"
    files = {
        "x.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t5\t3\t881250949\n",
        "x.item": "item_id:token\tmovie_title:token_seq\tclass:token_seq\n5\tA Film\tDrama War\n",
        "x.link": "item_id:token\tentity_id:token\n5\tm.a\n",
        "x.kg": f"{header}m.a\tactor\tm.b\n{header}m.b\tfilm\tm.a\n",
    }
    result = read("recbole", files)
    assert (result.item("5")["title"], result.item("5")["attribute.class"]) == ("A Film", ["Drama", "War"])
    assert result.triples.rows()[:2] == [("5", "actor", "m.b", True, False), ("m.b", "film", "5", False, True)]
    assert result.facts["dropped"] == {"repeated header": 1}


def test_the_sessions_format_drops_nothing_from_test(tmp_path):
    (tmp_path / "train.txt").write_text("\ufeff" + "007 7 b\r\n\r\n" * 19 + "7 late\n")
    (tmp_path / "test.txt").write_text("new 7\n7 new b")
    split, summary = prepare(tmp_path, tmp_path / "work", "sessions")
    assert [summary[key] for key in ("items", "train_cases", "valid_cases", "test_cases")] == [5, 39, 3, 3]
    assert set(split.view("train").item_ids) == {"007", "7", "b"}
    assert split.item_ids[3:] == ["late", "new"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kkbox", "jdata"])
def test_mmks_runs_from_the_raw_layout_and_beats_popularity(name, tmp_path):
    write_shop(tmp_path / "raw", name, SMALL)
    mmks, pop = (fit(tmp_path / "raw", name, model, tmp_path / model, ["train.epochs=8"]) for model in ("mmks", "pop"))
    assert mmks["recall@20"] > 1.2 * pop["recall@20"]


def test_an_archive_that_holds_each_file_twice(tmp_path):
    clicks = "1,2014-04-07T10:51:09.277Z,214536502,0\n"
    with zipfile.ZipFile(tmp_path / "archive.zip", "w") as archive:
        for name in "yoochoose-clicks.dat", "yoochoose-data/yoochoose-clicks.dat":
            archive.writestr(name, clicks)
    assert len(Ingested(tmp_path / "archive.zip", tmp_path / "out", "yoochoose").events) == 1
