"""Each way to write a value gives the right one, at training and alone at prediction."""

from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from keras_dnn.errors import InputError
from keras_dnn.tables import Column, describe_frame, read_batches, read_table, typed_values
from keras_dnn.tables.kinds import DOUBTFUL_FORMATS

NAN = np.nan
NUMBERS = {
    "clock": {"8:30": 30_600, "2:15 PM": 51_300, "12:05 a.m.": 300, "23:59": 86_340, "9am": 32_400},
    "clock with seconds": {"08:30:15": 30_615, "17:00:00.5": 61_200.5, "24:00": 86_400},
    "short durations": {"00:41:07": 2467, "1:02:03": 3723},
    "long durations": {"27:10:00": 97_800, "00:41:07": 2467, "-0:00:30": -30},
    "pandas and Python": {"1 days 23:15:33": 170_133, "1 day, 3:10:00": 97_800, "-1 days +23:00:00": -3600},
    "in words": {
        "1h 30m": 5400,
        "45 min": 2700,
        "2 hours 5 minutes": 7500,
        "PT1H2S": 3602,
        "3 days": 259_200,
    },
    "minutes": {"41:07": 2467, "1:23.45": 83.45, "1:02:11": 3731},
    "flags": {"4120 e": 4120, "4134 p": 4134, "12.5*": 12.5, "7.1#": 7.1, ":": NAN, "..": NAN, "---": NAN},
    "letters alone": {"4120 e": 4120, "4134 p": 4134, "17 bep": 17, ": c": NAN},
    "footnotes": {"12¹": 12, "1,300.5[a]": 1300.5, "8 (p)": 8, "9": 9, "-3†": -3},
    "scales": {"1.0K": 1000, "1.1M": 1_100_000, "1.2B": 1_200_000_000, "950": 950},
    "scaled money": {"$1.2M": 1_200_000, "$900k": 900_000, "$2 billion": 2e9},
    "metres": {"12 m": 12, "7.5 m": 7.5},
    "accounting": {"US$\t3.50": 3.5, "US$\t-": 0, "US$   1,200.25": 1200.25},
    "huge and tiny": {"1.5e200": 1.5e200, "2.5E-200": 2.5e-200},
}
DATES = {
    **{zone: {f"2024-03-01 10:00 {zone}": "2024-03-01 10:00"} for zone in ("CST", "BST", "IST", "NZDT")},
    "summer time": {"2024-03-01 10:00 CST": "2024-03-01 16:00", "2024-04-01 10:00 CDT": "2024-04-01 15:00"},
    "at": {
        "March 1, 2024 at 10:00 AM": "2024-03-01 10:00",
        "May 2, 2024 at 3:05\u202fp.m.": "2024-05-02 15:05",
    },
    "ctime": {
        "Fri Mar  1 09:00:00 2024": "2024-03-01 09:00",
        "Sat Mar 16 09:00:00 +0100 2024": "2024-03-16 08:00",
    },
    "date(1)": {"Fri Mar  1 09:00:00 CST 2024": "2024-03-01 09:00"},
    "year one": {"2024-03-01 10:00:00": "2024-03-01 10:00", "0001-01-01 00:00:00": None},
    "year one elsewhere": {
        "3/31/2024": "2024-03-31",
        "1/1/0001 12:00:00 AM": None,
        "0001-01-01T00:00:00Z": None,
    },
    "decomposed": {"1. März 2024": "2024-03-01", "2. Ma\u0308rz 2024": "2024-03-02"},
    "quarters": {"2024Q2": "2024-04-01", "Q4 2023": "2023-10-01"},
    "other quarters": {
        "Q42010": "2010-10-01",
        "1Q24": "2024-01-01",
        "Q3 '99": "1999-07-01",
        "2020-T2": "2020-04-01",
    },
    "halves": {"2020H2": "2020-07-01", "2021-S1": "2021-01-01", "H2 2019": "2019-07-01"},
    "numbered months": {"2020M01": "2020-01-01", "2020 M12": "2020-12-01", "1960m3": "1960-03-01"},
    "weeks": {
        "2020-W01": "2019-12-30",
        "2020W53": "2020-12-28",
        "1991 W06": "1991-02-04",
        "2021-W01-7": "2021-01-10",
    },
    "seasons": {"1990/91": "1990", "1999-00": "1999", "2003-2004": "2003", "FY 2010/11": "2010"},
    "seasons that could be months": {"2009-10": "2009", "2010-11": "2010", "2011-12": "2011"},
    "months that could be seasons": {"2010-10": "2010-10", "2010-11": "2010-11", "2011-12": "2011-12"},
    "a spreadsheet's months": {"Oct-75": "1975-10", "Aug-12": "2012-08", "Jan '20": "2020-01"},
    "Chinese": {"2024年3月1日": "2024-03-01"},
}


@pytest.mark.parametrize("name", [*NUMBERS, *DATES])
def test_value_in_a_column_and_alone(column, again, name):
    cells = NUMBERS.get(name) or DATES[name]
    expected = np.array(list(cells.values()), float if name in NUMBERS else "datetime64[us]")
    table = column(cells, target=None)
    assert [notice.topic for notice in table.notices] == ["format"] * (
        table.columns[0].format in DOUBTFUL_FORMATS
    )
    assert table.columns[0].period == (86_400 if name.startswith("clock") else 0)
    np.testing.assert_array_equal(table.frame["x"], expected)
    alone = [again(table, f'x,y\n"{cell}",a\n')["x"].to_numpy() for cell in cells]
    np.testing.assert_array_equal(np.concatenate(alone), expected)


def test_one_flag_far_down_is_enough(column):
    table = column([*range(1000, 3000, 3), "77 e"])
    assert (table.frame["x"].iloc[-1], table.notices[0].topic) == (77, "format")


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "2*", "3", "4*"] * 5,
        ["5 m", "7", "9 m", "8"] * 5,
        ["3 d", "4 c"] * 9,
        ["1960-64", "1965-69"] * 9,
        ["Oct-01", "Oct-02", "Nov-30"] * 9,
        ["2020Q5", "2020M13", "2020-W54", "7001M01"] * 9,
    ],
)
def test_grades_mixed_units_and_codes_are_not_guessed_at(column, cells):
    assert column(cells).columns[0].kind == "categorical"


def test_a_bare_number_is_no_time_of_day(column, again):
    with pytest.raises(InputError, match="'830' is not a time"):
        again(column(["8:30", "14:00"]), "x,y\n830,a\n")


def test_times_are_the_same_from_every_source(tmp_path):
    frame = pd.DataFrame(
        {
            "took": [timedelta(seconds=2467), timedelta(hours=27, minutes=10), timedelta(0)],
            "at": [time(8, 30), time(14, 15), time(0, 0)],
        }
    )
    book = openpyxl.Workbook()
    for row in (list(frame), *frame.to_numpy().tolist()):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    sources = [frame, *tmp_path.iterdir()]
    expected = {"took": [2467, 97_800, 0], "at": [30_600, 51_300, 0]}
    for source in sources:
        table = read_table(source)
        assert [column.period for column in table.columns] == [0, 86_400]
        for other in sources:
            assert next(read_batches(other, table.columns)).frame.to_dict("list") == expected
    assert typed_values(frame[:1], describe_frame(frame))["took"] == 2467


def test_whole_days_keep_their_unit(column):
    columns = column(["3 days", "1 day"]).columns[:1]
    assert typed_values(pd.DataFrame({"x": [timedelta(hours=36)]}), columns)["x"] == 1.5


def test_a_percentage_settles_its_neighbour(read):
    table = read('visits,rate\n"98.100","0,10%"\n"12.250","1,25%"\n')
    assert table.frame.to_dict("list") == {"visits": [98_100, 12_250], "rate": [0.001, 0.0125]}


def test_periods_and_year_one_in_parquet(tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2020-01", None, "2020-03"], freq="M"),
            "seen": np.array(["0001-01-01", "2024-01-02", "2024-01-03"], "datetime64[us]"),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    for source in (frame, tmp_path / "t.parquet"):
        assert read_table(source).frame.to_dict("list") == {
            "month": [datetime(2020, 1, 1), pd.NaT, datetime(2020, 3, 1)],
            "seen": [pd.NaT, datetime(2024, 1, 2), datetime(2024, 1, 3)],
        }


def test_a_column_stored_without_a_format_reads_as_it_did(save):
    columns = [
        Column("x", "numeric", missing=("12.5*",)),
        Column("t", "date", missing=("2024-03-01 10:00 cst",)),
    ]
    [batch] = read_batches(save("x,t\n12.5*,2024-03-01 10:00 CST\n3,2024-03-02\n"), columns)
    assert batch.missing == {"x": 1, "t": 1}


def test_an_unknown_format_is_refused(save):
    with pytest.raises(InputError, match="unknown format 'roman'"):
        next(read_batches(save("x\nIV\n"), [Column("x", "numeric", format="roman")]))


def test_every_iso_week_starts_on_its_monday(column):
    mondays = pd.date_range("1999-12-27", "2028", freq="W-MON")
    assert column(mondays.strftime("%G-W%V")).frame["x"].tolist() == mondays.tolist()
