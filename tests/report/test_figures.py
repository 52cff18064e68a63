from xml.etree import ElementTree

import matplotlib
import pytest

from keras_dnn.report.figures import inline_svg, new_figure, save_figure

AWKWARD = ["$ in, $ out", r"$\frac$", "<script>&", "年齢"]


def test_users_text_stays_text_and_settings_are_left_alone():
    before = matplotlib.rcParams.copy()
    figure, (axes,) = new_figure()
    axes.barh(AWKWARD, [1, 10, 100, 1000], label="$a$")
    axes.set(xscale="log", title="$b$")
    axes.legend()
    texts = {text.strip() for text in ElementTree.fromstring(inline_svg(figure)).itertext()}
    assert {*AWKWARD, "$a$", "$b$", "100"} <= texts
    assert matplotlib.rcParams.copy() == before


def test_the_name_chooses_the_format(tmp_path):
    figure, _ = new_figure()
    save_figure(figure, tmp_path / "plot.PNG")
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match=r"must end in one of \.png"):
        save_figure(figure, tmp_path / "plot.csv")
