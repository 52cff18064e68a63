"""Which columns only tell the rows apart, and which are measurements, levels or text."""

import itertools
import uuid

import numpy as np
import pandas as pd
import pytest

from keras_dnn.tables import describe_frame, read_table, typed_values

FIRST = "Ann Bob Cem Dina Eli Fay Gus Hana Ivo Jo Kai Lea Max Nia Omar Pia Raj Sue Tom Uma".split()  # noqa: SIM905
LAST = [
    f"{stem}{end}" for stem in ("Ander", "Nil", "Peter", "Lar", "Jack") for end in ("son", "sen", "ez", "ov")
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def kind(cells, target, name="x"):
    frame = pd.DataFrame({name: cells, "other": np.arange(len(cells)) % 7 / 2, "y": target})
    return read_table(frame, target="y").columns[0].kind


@pytest.mark.parametrize("header", ["", "Unnamed: 0", "index"])
@pytest.mark.parametrize("change", ["filtered", "shuffled", "joined"])
def test_a_saved_index_is_a_row_number(read, rng, header, change):
    frame = pd.DataFrame({"x": rng.normal(size=120), "y": ["a"] * 60 + ["b"] * 60})
    changed = {
        "filtered": frame[frame["x"] > 0],
        "shuffled": frame.sample(frac=1, random_state=0),
        "joined": pd.concat([frame, frame[60:]]),
    }
    table = read(changed[change].to_csv(index_label=header), target="y")
    assert (list(table.frame), table.columns[0].reason) == (["x"], "a row number")


def test_an_unnamed_index_of_years_is_kept(read, rng):
    frame = pd.DataFrame({"y": rng.normal(size=60)}, index=range(1960, 2020))
    assert read(frame.to_csv(), target="y").frame["column_1"].iloc[0] == 1960


@pytest.mark.parametrize("name", ["covid", "federal_aid", "price_index", "温度", "2019"])
def test_distinct_whole_numbers_are_measurements(rng, name):
    assert kind(rng.choice(9000, 60, replace=False), rng.normal(size=60), name) == "numeric"


def test_a_short_run_is_a_measurement_whatever_the_target(rng):
    for target in (rng.normal(size=40), np.arange(40) > 20, np.arange(40) * 1.8):
        assert kind(np.arange(40), target, "temperature") == "numeric"


def test_a_long_run_is_kept_if_it_helps_without_giving_the_answer_away(rng):
    run, noise = np.arange(1, 366), rng.normal(size=365)
    assert kind(run, np.sin(run / 58) + noise, "day") == "numeric"
    assert kind(run, noise, "day") == "ignored"
    assert kind(run, run > 200, "sample") == "ignored"
    assert kind(rng.permutation(run), noise, "customerid") == "ignored"
    assert read_table(pd.DataFrame({"x": run, "y": run > 200}), target="y").columns[0].kind == "numeric"


@pytest.mark.parametrize("name", ["patient", "n", "Fall"])
@pytest.mark.parametrize("first", [1, 5001])
@pytest.mark.parametrize("share", [1, 0.7])
@pytest.mark.parametrize("outcome", [lambda risk: risk > 1, lambda risk: risk], ids=["class", "number"])
def test_serial_numbers_are_ignored_even_in_the_order_of_the_outcome(rng, name, first, share, outcome):
    kept = rng.random(300) < share
    target = outcome(np.linspace(0, 2, 300) + rng.normal(0, 0.3, 300))
    assert kind(np.arange(first, first + 300)[kept], target[kept], name) == "ignored"


def test_the_column_named_as_the_time_is_no_row_number():
    frame = pd.DataFrame({"n": np.arange(300), "x": 0.5, "y": np.arange(300) * 0.7})
    assert read_table(frame, target="y", time="n").columns[0].kind == "numeric"


def test_a_name_breaks_the_tie_and_the_target_overrules_it(rng):
    numbers = rng.choice(9000, 200, replace=False)
    assert kind(numbers, rng.normal(size=200), "case_number") == "ignored"
    assert kind(numbers, numbers + rng.normal(0, 2000, 200), "case_number") == "numeric"


@pytest.mark.parametrize("name", ["zip", "plz", "postcode", "Postal Code", "billingZipCode"])
def test_postcodes_that_repeat_are_levels(column, name):
    assert list(column([10115, 80331, 20095] * 20, name).frame[name].cat.categories) == [
        "10115",
        "20095",
        "80331",
    ]


def test_long_numbers_are_never_merged_by_rounding(column):
    branches = [9_007_199_254_740_993_001 + step for step in range(3)]
    frame = pd.DataFrame({"branch": branches * 20})
    for table in (column(branches * 20, "branch"), read_table(frame)):
        assert list(table.frame["branch"].cat.categories) == list(map(str, branches))
    assert typed_values(frame[:1], describe_frame(frame))["branch"].names == [str(branches[0])]


def test_codes_that_come_twice_are_levels(rng):
    patients = rng.permutation([f"P{n}" for n in range(60_000)] * 2)
    assert read_table(pd.DataFrame({"patient_id": patients})).frame["patient_id"].nunique() == 60_000


@pytest.mark.parametrize(
    "form", ["{0} {1}", "{1}, {0}", "{0}.{1}@example.com", "{2}", "https://example.com/{2}", "INV-{3:05}"]
)
@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_names_addresses_and_codes_are_ignored(rng, form, case):
    people = rng.permutation(list(itertools.product(FIRST, LAST)))
    cells = [case(form.format(*name, uuid.UUID(bytes=rng.bytes(16)), n)) for n, name in enumerate(people)]
    assert kind(cells, np.arange(400) > 200) == "ignored"


def test_names_that_tell_the_target_are_text():
    frame = pd.DataFrame(itertools.product(FIRST, LAST), columns=["first", "last"])
    names, target = frame["first"] + " " + frame["last"], frame["last"].str.endswith("ov")
    assert kind(names, target) == "text"
    assert describe_frame(names.to_frame(), target=target)[0].kind == "text"


@pytest.mark.parametrize(
    ("words", "space"),
    [
        ("the food was cold and late but we loved it", " "),
        ("еда была холодной но нам всё равно очень понравилось", " "),
        ("खाना ठंडा था लेकिन हमें बहुत पसंद आया", " "),
        ("这家 餐厅 的 菜 很 好吃 但是 服务 太慢", ""),
        ("อาหาร อร่อย มาก แต่ บริการ ช้า เกินไป", ""),
    ],
)
def test_sentences_in_any_script_are_text(read, rng, words, space):
    cells = [space.join(rng.choice(words.split(), 7)) + ', "ok"; Yes ' for _ in range(60)] + [None]
    content = pd.DataFrame({"review": cells, "y": rng.choice(["good", "bad"], 61)}).to_csv(index=False)
    table = read(content, target="y")
    assert (table.columns[0].kind, table.missing["review"]) == ("text", 1)
    assert table.frame["review"].tolist()[:-1] == cells[:-1]
    for rows in (slice(-2, None), slice(None)):
        codes, names = typed_values(table.frame[rows], table.columns)["review"]
        assert [[*names, None][code] for code in codes] == cells[rows]


def test_titles_that_repeat_are_text_and_a_few_phrases_are_levels(rng):
    titles = [f"{who} and the {what} of spring" for who in FIRST for what in LAST]
    assert kind(rng.choice(titles, 2000), rng.normal(size=2000)) == "text"
    assert kind(rng.choice(titles[:12], 2000), rng.normal(size=2000)) == "categorical"
