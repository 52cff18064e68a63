"""How a notebook shows each kind of result. Users' text is escaped, and nothing here styles another cell."""

import base64
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from keras_dnn.report import listings

if TYPE_CHECKING:
    from keras_dnn.checker.verdict import CheckResult
    from keras_dnn.diagnosis.results import Diagnosis
    from keras_dnn.parity.comparison import Comparison
    from keras_dnn.teaching.exercises import Mark
    from keras_dnn.teaching.explanation import Explanation
    from keras_dnn.teaching.lessons.results import Lesson, Panel

COLOURS = {True: "#1a8a66", False: "#c23552", None: "#8a94a3"}  # legible in light and dark themes
MOST_ROWS = 30  # a longer table scrolls


def html(result: Any) -> str:
    """Going by the class's name spares importing every other kind of result."""
    view = next(VIEWS[kind.__name__] for kind in type(result).__mro__ if kind.__name__ in VIEWS)
    # Without these classes, MathJax would take the text between two dollar signs for a formula.
    return str(
        Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>').format(Markup("\n").join(view(result)))
    )


def paragraph(text: object) -> Markup:
    return Markup('<p style="max-width: 52em; white-space: pre-wrap">{}</p>').format(str(text))


def verdict(text: str, passed: bool | None) -> Markup:
    style = f"max-width: 52em; padding: .3em .7em; border-left: 4px solid {COLOURS[passed]}"
    return Markup('<p style="{}; white-space: pre-wrap"><b>{}</b></p>').format(style, text)


def preformatted(text: object) -> Markup:
    return Markup('<pre style="white-space: pre-wrap">{}</pre>').format(str(text))


def table(headers: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    def line(cells: Sequence[object], tag: str) -> Markup:
        cell = Markup('<{0} style="text-align: left; padding: .2em .8em">{1}</{0}>')
        return Markup("<tr>{}</tr>").format(
            Markup().join(cell.format(tag, text if isinstance(text, Markup) else str(text)) for text in cells)
        )

    return Markup(
        '<div style="max-height: {}em; overflow: auto; margin: .6em 0">'
        "<table><thead>{}</thead><tbody>{}</tbody></table></div>"
    ).format(2 * MOST_ROWS, line(headers, "th"), Markup().join(line(row, "td") for row in rows))


def plot(panels: Sequence["Panel"]) -> Markup:
    from keras_dnn.report.figures import png
    from keras_dnn.report.lesson_plot import panels_plot

    figure = panels_plot(panels)
    return Markup(
        '<img alt="{}" style="width: {}px; max-width: 100%" src="data:image/png;base64,{}">'
    ).format(
        "; ".join(panel.title for panel in panels),
        round(85 * figure.get_figwidth()),
        base64.b64encode(png(figure)).decode(),
    )


def of_comparison(comparison: "Comparison") -> Iterable[Markup]:
    yield verdict(comparison.verdict, comparison.passed)
    yield table(*listings.of_tensors(comparison))
    yield paragraph(listings.SHARES)


def of_explanation(explanation: "Explanation") -> Iterable[Markup]:
    """A frame gives the page its own ids, styles, script and arrow keys."""
    from keras_dnn.report.explain_page import explain_page

    style = "width: 100%; height: 1080px; border: 1px solid #dde2e9; border-radius: 6px; resize: vertical"
    yield Markup('<iframe title="{}" sandbox="allow-scripts" style="{}" srcdoc="{}"></iframe>').format(
        explanation.title, style, explain_page(explanation)
    )


def of_lesson(lesson: "Lesson") -> Iterable[Markup]:
    yield verdict(lesson.title, None)
    yield paragraph(lesson.setup)
    yield plot(lesson.panels)
    yield from (table(*parts) for parts in lesson.tables)
    yield from map(paragraph, lesson.findings)


def of_check(result: "CheckResult") -> Iterable[Markup]:
    yield verdict(result.headline, result.passed or (False if result.failed else None))
    for finding in result.findings:
        yield verdict(finding.heading, False)
        yield table([], [(label, preformatted(fact)) for label, fact in finding.facts.items()])
    marks = {1: "right", 0: "WRONG", None: "not checked"}
    yield table([part.capitalize() for part in result.scores], [[marks[s] for s in result.scores.values()]])
    yield preformatted(result.details())


def of_diagnosis(diagnosis: "Diagnosis") -> Iterable[Markup]:
    yield verdict(diagnosis.headline, diagnosis.healthy)
    if diagnosis.causes:
        yield table(
            ["Seen", "Change", "Evidence"], [(c.seen, c.change, c.evidence) for c in diagnosis.causes]
        )
    yield from map(paragraph, [diagnosis.summary, *diagnosis.notes])
    if diagnosis.layers:
        yield table(*listings.of_layers(diagnosis.layers))


def of_scores(result: Any) -> Iterable[Markup]:
    """Of `train`, `evaluate` or `tune`."""
    from keras_dnn.report.scores import summary

    lines, headers, rows, closing = summary(result)
    yield paragraph("\n".join(lines))
    if rows:
        yield table(headers, rows)
    yield from (verdict(line, None) for line in closing)
    yield from (paragraph(f"Note: {notice}") for notice in result.notices if notice not in closing)


def of_mark(mark: "Mark") -> Iterable[Markup]:
    yield verdict(str(mark), mark.passed)


VIEWS: dict[str, Callable[[Any], Iterable[Markup]]] = {
    "Comparison": of_comparison,
    "Explanation": of_explanation,
    "Lesson": of_lesson,
    "CheckResult": of_check,
    "Diagnosis": of_diagnosis,
    "Drawing": lambda panels: [plot(panels)],
    "Mark": of_mark,
    **dict.fromkeys(["Training", "Scored", "Tuning"], of_scores),
}
