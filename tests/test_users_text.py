"""Ids that a spreadsheet or a terminal would act on, and the names of output files."""

import csv
import gzip
import io
import json

import polars as pl
import pytest
from helpers import fit, invoke

from nextitem.base.console import command, notes
from nextitem.base.errors import InputError

FORMULAS = ["=1+1", "+a", "-2+3", "@SUM(A1)", "'=1+1"]
PLAIN = ["-7", "-0.5", "+49", "a=b", "'tis", "a\u200db"]
CONTROLS = ["a\x1b[2Jb", "c\x9b2Jd", "e\u202ef"]
IDS = FORMULAS + PLAIN + CONTROLS


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A folder with the log, and a model that lists every item."""
    folder = tmp_path_factory.mktemp("text")
    rows = [(f"=u{user}", IDS[(user + n) % len(IDS)], 3600 * user + n) for user in range(60) for n in range(4)]
    pl.DataFrame(rows, ["user", "item", "time"], orient="row").write_parquet(folder / "events.parquet")
    fit(folder / "events.parquet", "table", "s-pop", folder / "model")
    return folder


def recommend_all(work, *options):
    return invoke(work, "recommend", "model", "--input", "events.parquet", *options)


def column(text, name):
    return {row[name] for row in csv.DictReader(io.StringIO(text))}


def has_controls(text):
    return bool({"\x1b", "\x9b", "\u202e"} & set(text))


def test_a_csv_file_guards_formulas_alone_and_parquet_stays_exact(work, tmp_path, caplog):
    recommend_all(work, "--output", tmp_path / "top.parquet")
    assert set(pl.read_parquet(tmp_path / "top.parquet")["item"]) == set(IDS)
    assert "spreadsheet" not in caplog.text

    recommend_all(work, "--output", tmp_path / "top.csv")
    text = (tmp_path / "top.csv").read_text(encoding="utf-8")
    assert column(text, "item") == {*(f"'{item}" for item in FORMULAS), *PLAIN, *CONTROLS}
    assert column(text, "query") == {f"'=u{user}" for user in range(60)}
    assert caplog.text.count("spreadsheet") == 1


@pytest.mark.parametrize("query", [["--input", "events.parquet"], ["a=b"], ["--similar", "=1+1", CONTROLS[0]]])
def test_printed_lists_hold_no_formula_and_no_control_character(work, caplog, query):
    text = invoke(work, "recommend", "model", *query)
    cells = column(text, "item") | column(text, "query")
    assert {"'=1+1", "-7", "a\\u001b[2Jb"} <= cells
    assert "=1+1" not in cells
    assert not has_controls(text)
    assert "spreadsheet" in caplog.text
    assert "control characters" in caplog.text


def test_an_explanation_as_json_is_exact_without_control_characters(work):
    text = invoke(work, "explain", "model", "a=b", "-k", 20, "--json")
    assert not has_controls(text)
    assert {each["item"] for each in json.loads(text)} >= set(CONTROLS)


def test_warnings_and_errors_hold_no_control_character(capfd):
    with pytest.raises(SystemExit), command():
        notes.warning("Skipped %s.", CONTROLS[0])
        raise InputError(f"Unknown item {CONTROLS[1]}.")
    assert capfd.readouterr().err == "warning: Skipped a\\u001b[2Jb.\nerror: Unknown item c\\u009b2Jd.\n"


@pytest.mark.parametrize("name", ["top.csv.gz", "TOP.CSV.GZ"])
def test_an_output_named_as_gzip_is_compressed(work, tmp_path, name):
    recommend_all(work, "--output", tmp_path / name)
    recommend_all(work, "--output", tmp_path / "top.csv")
    assert gzip.decompress((tmp_path / name).read_bytes()) == (tmp_path / "top.csv").read_bytes()


@pytest.mark.parametrize("name", ["top.xlsx", "top.json", "top.tsv", "top.csv.bz2", "top.parquet.gz"])
def test_an_output_named_as_another_format_is_refused(work, tmp_path, name):
    with pytest.raises(InputError, match=r"\.csv, \.csv\.gz or \.parquet"):
        recommend_all(work, "--output", tmp_path / name)
    assert list(tmp_path.iterdir()) == []
