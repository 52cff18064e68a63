"""The century of a two-digit year, and times with and without an offset from UTC."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from keras_dnn import InputError
from keras_dnn.tables import describe_frame, read_batches, typed_values

NOW = date.today().year


@pytest.fixture
def column(read):
    return lambda cells, **options: read("x\n" + "\n".join(cells), header=True, **options)


def two_digit(years):
    return [f"25/03/{year % 100:02}" for year in years]


@pytest.mark.parametrize(
    "years",
    [
        range(1935, 2006),
        range(1940, 1969),
        range(1922, 2004),
        range(NOW - 99, NOW + 1),
        range(2001, NOW + 1),
        range(NOW - 2, NOW + 30),
    ],
    ids=str,
)
def test_two_digit_years_stay_together(column, again, years):
    table = column(two_digit(years))
    assert table.frame["x"].dt.year.tolist() == list(years)
    assert again(table, f"x\n{two_digit(years)[0]}\n")["x"].dt.year.tolist() == [years[0]]
    assert bool(table.notices) == (years[0] < 1969)


def test_the_hundred_years_leave_room_on_both_sides(column, again):
    table = column(two_digit(range(1975, 2005)))
    assert again(table, "x\n25/03/58\n25/03/20\n25/03/2058\n")["x"].dt.year.tolist() == [1958, 2020, 2058]


def test_the_last_year_can_be_given(column):
    assert column(two_digit(range(1940, 1969)), last_year=2068).frame["x"].dt.year.min() == 2040


@pytest.mark.parametrize("form", ["2024-03-{:02}T10:00:00{}", "{} March 2024 10:00 {}"])
@pytest.mark.parametrize(("trained", "given"), [("+02:00", ""), ("", "+02:00"), ("-05:00", "")])
def test_the_same_local_time_is_the_same_value(column, save, form, trained, given):
    table = column([form.format(day, trained) for day in range(1, 20)])
    (batch,) = read_batches(save(f"x\n{form.format(1, given)}\n"), table.columns)
    assert batch.frame["x"][0] == table.frame["x"][0]
    assert [notice.topic for notice in batch.notices] == ["time zone"]


def test_times_with_another_offset_are_still_converted(column, again):
    table = column([f"2024-03-{day:02}T10:00:00+02:00" for day in range(1, 20)])
    assert again(table, "x\n2024-03-01T08:00:00Z\n")["x"][0] == table.frame["x"][0]


def test_a_local_time_is_refused_where_training_had_several_offsets(column, again):
    table = column(["2024-01-05 10:00+01:00", "2024-07-05 10:00+02:00"])
    with pytest.raises(InputError, match=r"line 2.*has no offset"):
        again(table, "x\n2024-07-06 10:00\n")


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("naive", [lambda times: times, lambda times: times.astype(str)])
def test_a_frame_of_local_times_is_read_as_in_training(rows, naive):
    local = pd.Series(pd.date_range("2024-01-01 10:00", periods=40, freq="h"))
    zoned = pd.DataFrame({"at": local.dt.tz_localize("Asia/Tokyo")})
    columns, notices = describe_frame(zoned), []
    given = typed_values(pd.DataFrame({"at": naive(local[:rows])}), columns, notices.append)
    np.testing.assert_array_equal(given["at"], typed_values(zoned[:rows], columns)["at"])
    assert len(notices) == 1
