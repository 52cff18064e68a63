"""`keras-dnn evaluate`: a saved model's scores on a table that has the answers."""

from typing import Annotated

import typer

from keras_dnn.cli import model_options
from keras_dnn.cli import reading_options as reading
from keras_dnn.cli.console import JsonFlag, notice, print_json, say
from keras_dnn.cli.report_option import Report, write_report
from keras_dnn.cli.scores import print_positive, print_scores
from keras_dnn.files import check_output

Answers = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of answers, if not named as in training.")
]


def evaluate(
    context: typer.Context,
    model: model_options.ModelFile,
    file: reading.TableFile,
    target: Answers = None,
    threshold: model_options.Threshold = None,
    report: Report = None,
    as_json: JsonFlag = False,
    decimal: reading.Decimal = None,
    date_order: reading.DateOrder = None,
    separator: reading.Separator = None,
    header: reading.Header = None,
    sheet: reading.Sheet = None,
) -> None:
    """Score a saved model on a table that has the answers."""
    from keras_dnn.tabular.scoring import evaluation
    from keras_dnn.tabular.scoring.metrics import BASELINE_NAMES

    if report is not None:
        check_output(report, model, file)
    result = evaluation.evaluate(
        model, file, target=target, threshold=threshold, **reading.file_options(context.params)
    )
    for message in result.notices:
        notice(message)
    if as_json:
        print_json(
            {"task": result.task, "rows": result.rows, "metrics": result.metrics, "notices": result.notices}
        )
    else:
        say(f"Rows: {result.rows:,}")
        print_positive(result.model)
        say()
        baseline = (
            {BASELINE_NAMES[result.task].capitalize(): result.baseline.metrics} if result.baseline else {}
        )
        print_scores({"Network": result.metrics, **baseline})
    if report is not None:
        write_report(result, report)
