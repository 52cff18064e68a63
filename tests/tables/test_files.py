"""However a table was saved, it reads as the clean file does."""

import gc
import gzip
import io
import sys

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import keras_dnn
from keras_dnn.tables import MAX_COLUMNS, read_table

HEADER = "city,size,price,sold\n"
ROWS = ["Köln,3,1.5,yes\n", "Besançon,4,2.25,no\n", "Köln,7,-3.5,no\n", "Århus,2,40.75,yes\n"]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY

SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "pipes": CLEAN.replace(",", "|"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n"),
    "empty rows": HEADER + ",,,\n" + BODY + ",,,\n,,,\n",
    "title": "Sales in 2024\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "export details": "Report,Sales,,\nExported,2024-05-01,,\n" + CLEAN,
    "comments": "# sales, by city\n# 2024\n" + CLEAN,
    "many comments": "# sales, by city, with size, and price\n#\n\n" * 1000 + CLEAN,
    "names for programs": HEADER + "[0],living_area,net_price,is_sold\n" + BODY,
    "field widths": HEADER + "20s,4n,8n,3s\n" + BODY,
    "a wider table below": CLEAN + "\nBy year\nyear,low,mean,high,count\n2023,1,2,3,4\n2024,2,3,4,5\n",
    "a narrower table below": CLEAN + ",,,\nyear,count,sum\n2023,1,5\n2024,2,7\n",
    "group names": "Where,,Sale,\n" + CLEAN,
    "units": HEADER + ",m2,EUR,\n" + BODY,
    "inverse units": HEADER + ",m2,1/kg,\n[0],living_area,net_price,\n" + BODY,
    "one unit": HEADER + ",-,$,\n" + BODY,
    "repeated header": HEADER + "".join(ROWS[:2]) + ",,,\nPart two,,,\n" + HEADER + "".join(ROWS[2:]),
    "totals": CLEAN + "Total,16,41,\n",
    "survey questions": HEADER
    + "Where do you live?,How large is it?,What did it cost?,Was it sold?\n"
    + ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(4))
    + "\n"
    + BODY,
    "survey subheadings": HEADER + "Open-Ended Response,,,Response\n" + BODY,
    "psql": (HEADER + "----+---+---+---\n" + BODY + "(4 rows)\n").replace(",", " | "),
    "markdown": "".join(f"|{line}|\n" for line in [HEADER[:-1], "---,---,---,---", *BODY.split()]).replace(
        ",", "|"
    ),
    "write.table": '"city" "size" "price" "sold"\n'
    + "".join(f'"{at}" {row.replace(",", " ")}' for at, row in enumerate(ROWS, start=1)),
    "footnote": CLEAN + "\nSource: our shop\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": HEADER.replace("\n", ",\n") + BODY,
    "trailing separator in the rows": HEADER + BODY.replace("\n", ",\n"),
    "index": "," + HEADER + "".join(f"{at},{row}" for at, row in enumerate(ROWS)),
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_reads_as_the_clean_file(read, again, content):
    table = read(content)
    assert table.frame.to_dict("list") == {
        "city": ["Köln", "Besançon", "Köln", "Århus"],
        "size": [3, 4, 7, 2],
        "price": [1.5, 2.25, -3.5, 40.75],
        "sold": ["yes", "no", "no", "yes"],
    }
    clean = read(CLEAN, target="sold")
    assert_frame_equal(again(clean, content, target=clean.target_column), clean.frame)


@pytest.mark.parametrize("content", [CLEAN.encode(), gzip.compress(CLEAN.encode())], ids=["plain", "gzip"])
def test_standard_input(read, monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_frame_equal(keras_dnn.read_table("-").frame, read(CLEAN).frame)


def test_standard_input_stays_open(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(CLEAN.encode()))))
    keras_dnn.read_table("-")
    gc.collect()
    assert not sys.stdin.closed


def test_a_name_may_start_with_a_tilde_that_means_no_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~prices.csv").write_text(CLEAN, encoding="utf-8")
    assert read_table("~prices.csv").rows == 4
    with pytest.raises(FileNotFoundError, match="There is no file"):
        read_table("~absent.csv")


def test_another_encoding_must_be_named(read, again):
    content = "开盘,收盘\n5.5,6\n7.5,3\n".encode("gbk")
    for wrong in (None, "ascii", "utf-16", "klingon", "zip"):
        with pytest.raises(keras_dnn.InputError, match="gbk"):
            read(content, encoding=wrong)
    table = read(content, encoding="gbk")
    assert again(table, content, encoding="gbk").to_dict("list") == {"开盘": [5.5, 7.5], "收盘": [6, 3]}


def test_comments_keep_the_line_numbers(read):
    table = read("sep=;\n# one\n# two\na;b\n1.5;2\n2.5;4\n")
    assert table.lines.tolist() == [5, 6]
    assert "comment on line 2, 3." in table.notices[0]


def test_parquet_and_xlsx_keep_their_types(tmp_path):
    frame = pd.DataFrame(
        {
            "n": [1.234, 5.678, None],
            "when": pd.to_datetime(["2024-01-02", None, "2024-03-04"]).as_unit("us"),
            "eur": ["1,5", "2,5", "3"],
        }
    )
    frame.set_axis([5, 9, 6]).to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["B1"] = "A title"
        pd.DataFrame({"a": [7, 8], "b": [1, 5]}).to_excel(book, sheet_name="Other", index=False)
    for name in ("t.parquet", "t.xlsx"):
        assert_frame_equal(read_table(tmp_path / name).frame, frame.assign(eur=[1.5, 2.5, 3]))
    assert read_table(tmp_path / "t.xlsx").lines.tolist() == [4, 5, 6]
    assert "sheet=" in read_table(tmp_path / "t.xlsx").notices[0]
    assert read_table(tmp_path / "t.xlsx", sheet="other").frame["a"].tolist() == [7, 8]
    with pytest.raises(ValueError, match=r"no sheet 'x'.*Data"):
        read_table(tmp_path / "t.xlsx", sheet="x")


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        (BODY, "column_1 column_2 column_3 column_4", 4),
        ("?,5,a\n3,4,b\n7,9,a\n", "column_1 column_2 column_3", 3),
        ("5,,\n3,4,b\n7,9,a\n6,8,b\n", "column_1 column_2 column_3", 4),
        ("1,5;2,5\n3,5;4,25\n", "column_1 column_2", 2),
        ("low,big\nhigh,small\nlow,small\nhigh,big\n", "column_1 column_2", 4),
        ("cost,size\nhigh,small\nlow,small\n", "cost size", 2),
        ("land,2019,2020\nx,5.5,4\nz,3.5,8\n", "land 2019 2020", 2),
        ("0,1,2\n5.5,4,3\n3.5,8,1\n", "0 1 2", 2),
        ("0,1,2,no\n5,4,3,no\n3,8,1,yes\n", "column_1 column_2 column_3 column_4", 3),
        ("2024-01,1st\n5.5,4\n3.5,8\n", "2024-01 1st", 2),
        ("a,b,c\nerr,err,x\n5,2,x\n3,1,z\n", "a b c", 3),
        ("x\n1,5\n2,25\n", "x", 2),
        ("# made by\n# a program\n# a,b\n1.5,2\n2.5,4\n", "# a b", 2),
        ("# made by\n# a program\n1.5 2\n2.5 4\n", "column_1 column_2", 2),
        ("#,size\n#1,2.5\n#2,4.5\nlast,3.5\n", "# size", 3),
        ("# tag,size\n#a,2.5\n#b,4.5\n", "# tag size", 2),
        ("x\n4\n2\n", "x", 2),
        ("x,y\n4,a\n", "x y", 1),
        ('"two\nlines",y\n4,5\n6,7\n', "two lines y", 2),
    ],
)
def test_header_or_none(read, content, names, rows):
    table = read(content)
    assert (" ".join(column.name for column in table.columns), table.rows) == (names, rows)


def test_header_and_separator_can_be_given(read):
    assert list(read("7,3\n1.5,2\n4,9\n", header=True).frame) == ["7", "3"]
    assert read("a,b\nc,d\n", header=False).rows == 2
    assert read("a  b\n1.5 2\n", separator="space").frame.to_dict("list") == {"a": [1.5], "b": [2]}


def test_lines_count_blank_lines_and_breaks_inside_cells(read):
    assert read('a,b\n\n5,"x\ny"\n7,z\n').lines.tolist() == [3, 5]


def test_rows_that_leave_out_their_last_cells(read):
    table = read("a,b,c\n4,2,3\n5,6\n9,8\n7,1,5\n")
    assert table.missing == {"a": 0, "b": 0, "c": 2}
    assert "line 3, 4" in table.notices[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blocks_may_end_anywhere(read, small_blocks, encoding):
    rows = (
        ['5.5,"a\r\nb",1\r\n'] * 90
        + ["2.5,é€,2\r\n"] * 90
        + [",,\r\nPart two,,\r\nx,t,n\r\n", "1.5,a,3\r\n"] * 40
    )
    table = read(("x,t,n\r\n" + "".join(rows) + ",,\r\n" * 200).encode(encoding), encoding=encoding)
    assert table.frame["t"].tolist() == ["a\nb"] * 90 + ["é€"] * 90 + ["a"] * 40
    assert table.lines[-1] == 1 + 180 + 90 + 160


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no data rows"),
        (CLEAN + "Köln, Bonn,3,1.5,yes\n", "Line 6 has 5 fields"),
        (HEADER + "Köln, Bonn,3,1.5,yes\n" + BODY, "Line 2 has 5 fields"),
        (CLEAN + "Bonn,3,1.5,\nKöln, Bonn,3,1.5,\n", "Line 7 has 5 fields"),
        (CLEAN + "Köln, Bonn,3,1.5,\n", "Line 6 has 5 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 fields"),
        (CLEAN + "Köln,1.5,yes\n", "Line 6 has 3 fields"),
        (CLEAN + 'Köln,3,1.5,"yes\n' + BODY, "Line 6 opens a quote"),
        (CLEAN + 'Köln,3,1.5,"yes\n', "Line 6 opens a quote"),
        (CLEAN + '"Köln,3,1.5,yes\n"Bonn",3,1.5,yes\n', "Line 6 opens a quote"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"PK\x03\x04 not a workbook", "not a workbook"),
        (b"PAR1\x15 not Parquet", "damaged"),
        ("город,y\nМосква,1\nКазань,2\n".encode("cp1251"), "name it with encoding"),
        ("% sales\n\n@RELATION sales\n@attribute size numeric\n@data\n3\n", "ARFF"),
        (bytes(range(256)) * 8, "Save it as CSV"),
        ('[{"a": 1, "b": 2}]', "JSON"),
        ("a," * MAX_COLUMNS + "a\n", "at most 20,000 columns"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_only_windows_1252_gets_a_notice(read, encoding):
    rows = "".join(f"Crème brûlée with cream,{n}\nHot dog with mustard,{n}\n" for n in range(30))
    table = read(f"item,n\n{rows}".encode(encoding))
    assert table.frame["item"][0] == "Crème brûlée with cream"
    assert ("encoding" in [notice.topic for notice in table.notices]) == (encoding == "cp1252")
