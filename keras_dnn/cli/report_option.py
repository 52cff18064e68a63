"""The flag with which train and evaluate also write a page."""

from typing import TYPE_CHECKING, Annotated

import typer

from keras_dnn.cli.console import notice

if TYPE_CHECKING:
    from keras_dnn.tabular.result import Training
    from keras_dnn.tabular.scoring.evaluation import Scored

Report = Annotated[
    str | None, typer.Option("--report", metavar="FILE", help="Also write the results as one HTML page.")
]


def write_report(result: "Training | Scored", path: str) -> None:
    """A command calls this last, so that nothing else is lost if it fails."""
    from keras_dnn.report.model_page import report_page
    from keras_dnn.report.pages import save_page

    save_page(report_page(result), path)
    notice(f"Wrote the report to {path}.")
