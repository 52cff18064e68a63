"""`keras-dnn evaluate`: score a saved model on labelled rows."""

from typing import Annotated

import typer

from keras_dnn.cli.console import notice, print_json, print_summary
from keras_dnn.cli.options import FILE, JsonFlag, Keywords, ModelFile, TableFile, takes
from keras_dnn.cli.training_options import Report, Threshold, write_report
from keras_dnn.files import check_output

TargetColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The target column, if its name differs from training.")
]


@takes(reading=FILE)
def evaluate(
    model: ModelFile,
    file: TableFile,
    target: TargetColumn = None,
    threshold: Threshold = None,
    weighted: Annotated[
        bool, typer.Option(help="Weight the rows, if the model was trained with --weight.")
    ] = True,
    report: Report = None,
    as_json: JsonFlag = False,
    *,
    reading: Keywords,
) -> None:
    """Score a saved model on a table that includes the target column."""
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
