"""`keras-dnn inspect`: how a table will be read."""

from typing import Annotated

import typer

from keras_dnn.cli.console import notice, print_json, print_table, say
from keras_dnn.cli.options import TABLE, JsonFlag, Keywords, TableFile, takes


@takes(reading=TABLE)
def inspect(
    file: TableFile,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also show the task for this target column.")
    ] = None,
    as_json: JsonFlag = False,
    *,
    reading: Keywords,
) -> None:
    """Show each column's kind, the reason for it, and how many of its cells are missing."""
    from keras_dnn.tables import read_table

    table = read_table(file, target=target, **reading)
    for message in table.notices:
        notice(message)
    columns = [
        {
            "name": column.name,
            "kind": column.kind,
            "missing": table.missing[column.name],
            "reason": column.reason,
        }
        for column in table.columns
    ]
    if as_json:
        result = {"rows": table.rows, "columns": columns}
        if table.target_column:
            result |= {"target": table.target_column.name, "task": table.task}
        print_json(result)
        return
    say(f"Rows: {table.rows:,}")
    if table.target_column:
        say(f"Target: {table.target_column.name}, {table.task} ({table.task_reason})")
    print_table(["Column", "Kind", "Missing", "Reason"], [list(column.values()) for column in columns])
