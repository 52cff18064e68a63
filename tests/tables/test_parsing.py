"""Numbers and dates survive being written down and read back."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_dnn.tables.cells import to_words
from keras_dnn.tables.dates import read_dates
from keras_dnn.tables.numbers import read_numbers


def words(texts):
    return to_words(pa.array(texts))


@given(
    cents=st.lists(st.integers(-(10**13), 10**13), min_size=1, max_size=20),
    marks=st.sampled_from([(".", ","), (".", ""), (".", "’"), (",", "."), (",", ""), (",", "\xa0")]),
    form=st.sampled_from(["{}", "${}", "{} €", "EUR {}", "{}kg", " {} "]),
    negative=st.sampled_from(["-{}", "−{}", "({})"]),
)
def test_amounts_round_trip(cents, marks, form, negative):
    digits = [f"{abs(c) / 100:,.2f}".translate(dict(zip(b".,", marks, strict=True))) for c in cents]
    texts = [
        form.format(negative.format(text) if c < 0 else text) for c, text in zip(cents, digits, strict=True)
    ]
    numbers = read_numbers(words(texts))
    assert (numbers.point if marks[0] == "." else numbers.comma).tolist() == [c / 100 for c in cents]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_floats_round_trip_exactly(values):
    assert read_numbers(words([repr(value) for value in values])).point.tolist() == values
    assert read_numbers(words([repr(value).replace(".", ",") for value in values])).comma.tolist() == values


@given(
    times=st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), min_size=1, max_size=20),
    day=st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%m/%d/%Y", "%b %d, %Y", "%A, %d %B %Y", "%d-%b-%y"]
    ),
    clock=st.sampled_from(["", " %H:%M", "T%H:%M:%S.%f", " %I:%M:%S %p"]),
)
def test_dates_round_trip(times, day, clock):
    texts = [time.strftime(day + clock) for time in times]
    dates = read_dates(words(texts))
    found = dates.month_first if day.startswith("%m") else dates.day_first
    assert found.tolist() == [datetime.strptime(text, day + clock) for text in texts]


@given(st.lists(st.text("0123456789.,-+e%$()/: 'jant", max_size=12), min_size=1, max_size=30))
def test_any_text_gives_a_value_or_none(texts):
    assert len(read_numbers(words(texts)).point) == len(read_dates(words(texts)).day_first) == len(texts)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12.5%", "7 %"], [0.125, 0.07]),
        (["1,200", "950"], [1200, 950]),
        (["$1,200", "$950"], [1200, 950]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["28,801", "30,33"], [28.801, 30.33]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["1.234", "5,5"], [1234, 5.5]),
        (["1,23,456", "12-"], [123456, -12]),
        (["8GB", "16 gb"], [8, 16]),
        (["1 year", "2 years"], [1, 2]),
        (["4", "?", " ", "N/A", "None", "NA", "#DIV/0!", "5"], [4, *[np.nan] * 6, 5]),
    ],
)
def test_number_columns(column, cells, values):
    np.testing.assert_array_equal(column(cells).frame["x"], values)


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["01/02/2024", "13/02/2024"], ["2024-02-01", "2024-02-13"]),
        (["01/02/2024", "2/13/2024"], ["2024-01-02", "2024-02-13"]),
        (["2024-01-02T12:00Z", "2024-01-02 12:00:00-05:30"], ["2024-01-02T12:00", "2024-01-02T17:30"]),
        (
            ["March 2024", "2024-04", "1st Sept 2024", "n/a"],
            ["2024-03-01", "2024-04-01", "2024-09-01", "NaT"],
        ),
        (["45322", "20240229"], ["2024-01-31", "2024-02-29"]),
    ],
)
def test_date_columns(column, cells, dates):
    np.testing.assert_array_equal(column(cells, "date").frame["date"], np.array(dates, "datetime64[us]"))


@pytest.mark.parametrize(
    "text", ["31/04/2024", "1.2.10", "2024.05", "10-20", "1 2 24", "may", "2024-01-01 25:00"]
)
def test_not_dates(text):
    assert np.isnat(read_dates(words([text]))).all()


@pytest.mark.parametrize(
    ("cells", "separator", "option", "first"),
    [
        (["1,234", "5,678"], ",", {"decimal": "."}, 1234),
        (["1,234", "5,678"], ";", {"decimal": ","}, 1.234),
        (["1.234", "5.678"], ";", {"decimal": ","}, 1234),
        (["1,234", "2,5", "2.5"], ",", {"decimal": ","}, 1.234),
        (["01/02/2024", "03/04/2024"], ",", {"date_order": "dmy"}, datetime(2024, 2, 1)),
        (["01/02/2024", "13/04/2024", "04/13/2024"], ",", {"date_order": "mdy"}, datetime(2024, 1, 2)),
    ],
)
def test_ambiguity_names_the_flag_that_settles_it(column, cells, separator, option, first):
    flag = next(iter(option))
    with pytest.raises(ValueError, match=f"'x', line 2: '{cells[0]}'.*{flag}="):
        column(cells, separator=separator)
    assert column(cells, separator=separator, **option).frame["x"][0] == first


def test_other_columns_settle_it_with_a_notice(read):
    table = read("a;b\n1.234;2,5\n5.678;3,5\n")
    assert table.frame["a"].tolist() == [1234, 5678]
    assert "decimal=','" in table.notices[0]


def test_cells_of_several_lines_keep_their_lines_across_blocks(read, small_blocks):
    notes = [f'row {i}, "so" it is' + "\nand more" * (i % 4) for i in range(200)]
    rows = [f'{i % 7},"{note.replace(chr(34), chr(34) * 2)}"\n' for i, note in enumerate(notes)]
    table = read("x,note\n" + "".join(rows), kinds={"note": "text"})
    assert table.frame["note"].tolist() == notes
    assert table.lines.tolist() == [2 + "".join(rows[:i]).count("\n") for i in range(200)]
