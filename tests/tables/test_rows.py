"""Which rows are data: titles, subtotals, units and filler are not."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from keras_dnn.tables import blocks, read_table, sources

RNG = np.random.default_rng(0)
SALES = pd.DataFrame(
    {
        "city": RNG.choice(["Bonn", "Ulm", "Kiel"], 48),
        "units": RNG.integers(1, 90, 48).astype(float),
        "price": RNG.integers(100, 9000, 48) / 100,
    }
)


def with_subtotals(label, sizes=(4,) * 12, columns=("units", "price")):
    parts, ends = [], np.cumsum(sizes)
    for start, end in zip(ends - sizes, ends, strict=True):
        group = SALES[start:end]
        parts += [group, pd.DataFrame([{"city": label, **group[list(columns)].sum().round(2)}])]
    return pd.concat(parts).to_csv(index=False)


@pytest.mark.parametrize(
    "content",
    [
        with_subtotals("Subtotal"),
        with_subtotals(None),
        with_subtotals("Razem"),
        with_subtotals("Q1", columns=["price"]),
        with_subtotals("Bonn Total", sizes=(9, 1, 20, 2, 16)),
        with_subtotals("Subtotal") + f"Grand total,{SALES['units'].sum()},{SALES['price'].sum()}\n",
    ],
    ids=range(6),
)
def test_subtotals_are_skipped(read, again, content):
    table = read(content)
    assert table.frame.to_dict("list") == again(table, content).to_dict("list") == SALES.to_dict("list")
    assert "Skipped a subtotal on line" in table.notices[0]


def test_subtotals_are_followed_from_block_to_block(read, small_blocks):
    assert read(with_subtotals("Subtotal")).frame.to_dict("list") == SALES.to_dict("list")


def ledger(groups=30):
    """Purchases, and payments that settle them."""
    rows = []
    for group in range(groups):
        amounts = np.random.default_rng(group).integers(100, 9000, 2 + group % 4) / 100
        rows += [("food", amount) for amount in amounts] + [("payment", round(amounts.sum(), 2))]
    frame = pd.DataFrame(rows, columns=["type", "amount"])
    return frame.assign(shop=frame["type"].map({"food": "market"}))


@pytest.mark.parametrize(
    "other", [lambda n: f"T{n:04}", lambda n: "web", lambda n: f"2024-01-{1 + n % 28:02}", lambda n: 7 + n]
)
def test_rows_that_add_up_but_look_like_data_stay(read, again, other):
    frame = ledger()
    content = frame.assign(other=frame.index.map(other)).to_csv(index=False)
    table = read(content)
    assert table.rows == len(again(table, content)) == len(frame)


def test_a_subtotal_that_repeats_a_level_stays(read):
    assert read(with_subtotals("Bonn")).rows == 60


@pytest.mark.parametrize("last", ["F,shop,50,", "Total,web,12,", "Total,web,12,3"])
def test_a_last_row_that_looks_like_data_stays(read, last):
    rows = "A,web,10,1\nB,web,5,2\nC,shop,10,3\nD,web,5,4\nE,web,20,5\n"
    assert read(f"brand,channel,amount,pumps\n{rows}{last}\n").rows == 6


def test_a_total_is_found_below_many_blocks(read, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(sources, "WIDE_BLOCK_BYTES", 4096)
    frame = pd.concat([SALES] * 40)
    total = f"Total,{frame['units'].sum()},{frame['price'].sum()}\n"
    assert read(frame.to_csv(index=False) + total).rows == len(frame)


def test_all_rows_turns_the_skipping_off(read, again):
    content = with_subtotals("Subtotal") + "\nSource: our shop,,\n"
    table = read(content, all_rows=True)
    assert table.rows == len(again(table, content, all_rows=True)) == 61


def test_rows_that_add_up_by_chance_stay(read):
    assert read("a,b\n" + "1,10\n2,20\n3,30\n" * 20).rows == 60
    ranked = "".join(f"{3 - n // 9 / 10},{n % 4 or ''},{n * 7 % 11}\n" for n in range(90))  # equal neighbours
    assert read("a,b,c\n1.5,1,1\n1.5,2,5\n" + ranked).rows == 92
    for seed in range(30):
        counts = np.random.default_rng(seed).poisson(1 + seed % 3, (12, 1 + seed % 2))
        assert read(pd.DataFrame(counts).add_prefix("n").to_csv(index=False)).rows == 12


@pytest.mark.parametrize(
    "title",
    [
        "Sales of the year\nSource: our shop\n",
        "Monthly sales report\nBonn, 1 March 2024\n\n",
        "Sales\n2024\n",
    ],
)
@pytest.mark.parametrize("style", ["right", "left", "single", "spaced and empty cells"])
def test_titles_above_a_table_aligned_with_spaces(read, title, style):
    frame = SALES
    if style == "spaced and empty cells":
        frame = SALES.replace({"Ulm": "New Ulm"}).assign(units=SALES["units"].where(SALES.index % 5 > 0))
    rows = [list(frame), *frame.map(str).replace("nan", "").to_numpy()]
    form = {"left": "{:<9}{:<8}{}\n", "single": "{} {} {}\n"}.get(style, "{:>9}{:>8}{:>8}\n")
    table = read(title + "".join(form.format(*row) for row in rows))
    assert_frame_equal(table.frame, read_table(frame).frame)
    assert [notice.parts[0].partition(" To ")[0] for notice in table.notices] == [
        "Skipped a title or a row of units on line 1, 2."
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["8 GB", "16 GB", "4 GB"],
        ["2024-01-02 10:00", "2024-01-03 11:00"],
        ["it was good", "not my thing", "a; b c"],
    ],
)
def test_one_column_may_hold_spaces(read, again, cells):
    table = read("x,y\n" + "".join(f"{cell},{at % 2}\n" for at, cell in enumerate(cells)), target="y")
    assert again(table, "x\n" + "\n".join(cells)).to_dict("list") == table.frame.to_dict("list")
    assert read("x\n" + "\n".join(cells[:2])).frame.shape == (2, 1)


@pytest.mark.parametrize("filler", ["\0" * 5, "\0" * 4096, "\0" * 600_000 + "\n", "\x1a"], ids=len)
@pytest.mark.parametrize("end", ["\n", ""])
def test_filler_after_the_last_line_is_no_row(read, again, filler, end):
    content = "a,b\n5,x\n3,z" + end + filler
    table = read(content)
    assert (
        table.frame.to_dict("list") == again(table, content).to_dict("list") == {"a": [5, 3], "b": ["x", "z"]}
    )


def test_a_station_report(read):
    table = read(
        "Hilltop\nLocation: 51.7 N, 63 metres\n  year  tmax   sun\n        degC  hours\n"
        + "".join(f"  {1990 + n}  {n + 0.5:4}    ---\n" for n in range(30))
        + "  2020   8.4*  52.1#  Provisional\n"
    )
    assert table.frame.iloc[-1].to_dict() == {"year": 2020, "tmax": 8.4, "sun": 52.1}
    assert (table.rows, table.notices[1]) == (31, "Skipped a remark after the last column on line 35.")


def test_a_rare_empty_cell_between_spaces_shifts_nothing(read):
    rows = [f"{n * 3:>5}{'' if n in (7, 40) else n % 9:>5}{n / 4:>8}\n" for n in range(100)]
    table = read("    a    b       c\n" + "".join(rows) + "\nSource: our own measurements\n")
    assert (table.rows, table.missing) == (100, {"a": 0, "b": 2, "c": 0})


def test_tabs_and_spaces_may_be_mixed(read):
    table = read('a b\tname\n18.0   8\t"old car"\n15.5   4\t"new car"\n9.0    6\t"old car"\n')
    assert table.frame.iloc[1].to_dict() == {"a": 15.5, "b": 4, "name": "new car"}


def test_quotes_between_tabs_may_be_text(read):
    cells = ['"Best" buy I made', '"never again', "it was fine"]
    table = read("y\ttext\n" + "".join(f"{at % 2}\t{cell}\n" for at, cell in enumerate(cells)))
    assert sorted(table.frame["text"]) == sorted(cells)


def test_labels_and_sentences_need_no_header(read):
    assert read("".join(f"{'ab'[n % 2]}\tsee you at gate {n} then\n" for n in range(9))).rows == 9


@pytest.mark.parametrize(
    "under", [",kg,EUR", ",years,", "-,-,-", "---,---,---", "name,m3/s,%", "-,[1],(EUR)"]
)
@pytest.mark.parametrize("rows", [1, 2, 20])
def test_a_row_under_the_header_is_skipped_as_in_training(read, again, under, rows):
    header, *lines = SALES.to_csv(index=False).splitlines()
    table = read("\n".join([header, under, *lines]))
    assert table.rows == 48
    new = again(table, "\n".join([header, under, *lines[:rows]]))
    assert new.to_dict("list") == SALES[:rows].to_dict("list")


def test_a_column_that_was_empty_may_hold_text_later(read, again):
    for note in ("", "seen"):  # the second is only in a row without a target
        table = read(f"a,note,y\n5,,p\n3,,q\n4,{note},\n", target="y")
        assert again(table, "a,note\n7,call back\n").to_dict("list") == {"a": [7]}


def test_packing_a_long_table_changes_nothing(read, monkeypatch, small_blocks):
    count = 200
    frame = pd.DataFrame(
        {
            "measure": [f"{n / 8:.3f}" if n % 9 else "NA" for n in range(count)],
            "late zeros": [str(12_345_678_000 + n % 5) for n in range(count - 1)] + ["007"],
            "late stray": [str(n * 1.25) for n in range(count - 1)] + ["oops"],
            "thousands": [f"{1 + n % 9}.200" for n in range(count - 1)] + ["2,5"],
            "long": [9_007_199_254_740_993_001 + n % 3 for n in range(count)],
            "copy": ["1.0", "2.0"] * 100,
            "y": ["1.0", "2.0"] * 100,
        }
    )
    whole = read(frame.to_csv(index=False), target="y")
    monkeypatch.setattr(blocks, "PACKED_ROWS", 30)
    packed = read(frame.to_csv(index=False), target="y")
    assert_frame_equal(packed.frame, whole.frame)
    assert (packed.columns, packed.notices) == (whole.columns, whole.notices)
    assert (packed.frame["thousands"][0], packed.target_column.labels) == (1200, ("1.0", "2.0"))
