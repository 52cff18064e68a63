import numpy as np
import pytest

from keras_dnn.teaching.exercises import mark, reveal

COLUMN = np.array([[1.0], [2.0]])
TABLE = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("got", "expected", "comment"),
    [
        (COLUMN.ravel(), COLUMN, "has shape (2,), but should have (2, 1)"),
        (COLUMN * [[1], [2]], COLUMN, "has 4 at [1, 0], where 2 belongs"),
        (COLUMN * np.nan, COLUMN, "holds NaN"),
        (30 * COLUMN, COLUMN, "is 30 times too large"),
        (-COLUMN / 4, COLUMN, "is 4 times too small, and has the opposite sign"),
        (-COLUMN, COLUMN, "has the opposite sign"),
        (COLUMN.T, COLUMN, "is transposed"),
        (TABLE.sum(axis=0), TABLE.sum(axis=1), "not reduced along the right axis"),
        (1.5, 0.75, "is 2 times too large"),
        (1, 26, "is 1, which is too low"),
        (0.37, 0.21, "is 0.37, which is too high"),
        (COLUMN * 0, COLUMN * 1e-20, "has 0 at"),
        (None, COLUMN, "`return`"),
        ({"dW": COLUMN}, {"dW": COLUMN, "db": 0}, "holds 'db'"),
        ((COLUMN, 3), (COLUMN, 4), "item 2 is 3, which is too low"),
        (5, (5, 1), "should hold 2 values"),
        ("relu", "sigmoid", "is not relu"),
        ("five", 5, "should be numbers"),
    ],
)
def test_a_wrong_answer_is_told_what_is_wrong(got, expected, comment):
    wrong = mark(lambda: got, expected, "Look again.")
    assert wrong.passed is False and not wrong
    assert comment in str(wrong) and "Look again." in str(wrong)
    assert mark(lambda: expected, expected)


def unwritten():
    raise NotImplementedError


def test_a_blank_is_neither_right_nor_wrong():
    assert mark(unwritten, 1).passed is mark(lambda: {"a": [...]}, {"a": [1]}).passed is None
    assert "Fill in `unwritten`" in str(mark(unwritten, 1))


def test_an_error_is_told_by_the_learners_line_and_a_clash_by_its_two_shapes():
    def backwards(W, dZ):
        return 2 * (W[:1] @ dZ) + 1

    assert str(mark(lambda: backwards(TABLE, COLUMN), 1)).splitlines()[1:] == [
        "    return 2 * (W[:1] @ dZ) + 1",
        "The shapes do not fit: `W[:1]` is (1, 3), and `dZ` is (2, 1).",
    ]
    assert "ZeroDivisionError" in str(mark(lambda: 1 / 0, 1))


def test_a_nan_is_traced_to_its_origin_only_if_there_is_one():
    assert "overflow" in str(mark(lambda: np.exp(1000 * COLUMN) * 0, COLUMN))
    assert "logarithm of 0" in str(mark(lambda: np.log(0 * COLUMN), COLUMN))
    assert "came from" not in str(mark(lambda: COLUMN * np.nan, COLUMN))


def test_near_right_numbers_pass_or_else_are_printed_so_that_they_differ():
    near = COLUMN + np.array([[0], [1e-8]])
    assert mark(lambda: near, COLUMN)
    assert "has 2.00000001 at [1, 0], where 2 belongs" in str(mark(lambda: near, COLUMN, tolerance=1e-12))


def test_predictions():
    assert reveal(..., 3).passed is None
    assert reveal("Relu", "relu") and not reveal("tanh", "relu")
    assert reveal(50, 100.0, within=3) and not reveal(30, 100.0, within=3)
    assert reveal(-50, -100.0, within=3) and not reveal(50, -100.0, within=3)
