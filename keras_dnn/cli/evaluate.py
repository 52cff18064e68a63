"""`keras-dnn evaluate`: a saved model's scores on a table that has the answers."""

from typing import Annotated

import typer

from keras_dnn.cli.console import notice, print_json, print_summary
from keras_dnn.cli.options import FILE, JsonFlag, Keywords, ModelFile, TableFile, takes
from keras_dnn.cli.training_options import Report, Threshold, write_report
from keras_dnn.files import check_output

Answers = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column of answers, if not named as in training.")
]


@takes(reading=FILE)
def evaluate(
    model: ModelFile,
    file: TableFile,
    target: Answers = None,
    threshold: Threshold = None,
    weighted: Annotated[
        bool, typer.Option(help="Weight the rows by the column that train's --weight named.")
    ] = True,
    report: Report = None,
    as_json: JsonFlag = False,
    *,
    reading: Keywords,
) -> None:
    """Score a saved model on a table that has the answers."""
    from keras_dnn.report.scores import summary
    from keras_dnn.tabular import evaluation

    if report is not None:
        check_output(report, model, file)
    result = evaluation.evaluate(
        model, file, target=target, threshold=threshold, weighted=weighted, **reading
    )
    for message in result.notices:
        notice(message)
    if as_json:
        keys = "task", "rows", "metrics", "uncertainty", "verdict", "notices"
        print_json({key: getattr(result, key) for key in keys})
    else:
        print_summary(summary(result))
    if report is not None:
        write_report(result, report)
