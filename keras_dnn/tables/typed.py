"""Read tables whose columns have types of their own: DataFrames and Parquet."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_dnn.errors import InputError
from keras_dnn.tables.blocks import Block
from keras_dnn.tables.cells import spell
from keras_dnn.tables.layout import Layout, ReadOptions
from keras_dnn.tables.lists import find_lists, item_names, unpack_lists
from keras_dnn.tables.names import positional

BLOCK_CELLS = 1_000_000  # larger blocks are faster, and take more memory


def as_frame(table: Any) -> pd.DataFrame | None:
    """Convert a pandas, polars or Arrow table, or a list of dicts, to a DataFrame. Otherwise give None."""
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        if not all(isinstance(row, Mapping) for row in table):
            raise InputError("In a list of dicts, every row must be a dict.")
        return pd.DataFrame(list(table))
    if isinstance(table, pd.DataFrame):
        return table
    if not isinstance(table, pa.Table | pa.RecordBatch):
        if not (hasattr(table, "__arrow_c_stream__") and hasattr(table, "columns")):
            return None
        table = table.to_arrow() if hasattr(table, "to_arrow") else pa.table(table)
    return table.to_pandas(integer_object_nulls=True, date_as_object=False)


def with_time_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn an index of dates into a column. Any other index is ignored."""
    if not isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        return frame
    name = "index" if frame.index.name is None else frame.index.name
    return frame if name in frame.columns else frame.reset_index(names=[name])


def read_frame(frame: pd.DataFrame, options: ReadOptions) -> tuple[Layout, Iterator[Block]]:
    """Cut a DataFrame into blocks."""
    frame = unpack_lists(with_time_index(frame), _list_lengths(frame, options))
    header = [str(label) for label in frame.columns]
    categories = frozenset(
        i for i, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)
    )
    layout = Layout.of(header, len(header), separator=None, categories=categories)
    columns = [to_arrow(series) for _, series in frame.items()]
    step = _block_rows(len(header))
    parts = ([column[start : start + step] for column in columns] for start in range(0, len(frame), step))
    return layout, _as_blocks(parts)


def read_parquet(stream: IO[bytes], options: ReadOptions) -> tuple[Layout, Iterator[Block]]:
    """Read a Parquet file in blocks."""
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(stream)
    return _from_batches(file.schema_arrow, file.iter_batches(_block_rows(len(file.schema_arrow))), options)


def read_folder(path: Path, options: ReadOptions) -> tuple[Layout, Iterator[Block]]:
    """Read a folder of Parquet files, in which a subfolder such as `year=2024` gives a column its value."""
    from pyarrow import dataset

    try:
        found = dataset.dataset(path, format="parquet", partitioning="hive")
    except pa.ArrowInvalid:
        found = None
    if found is None or not found.files:
        raise InputError(
            f"{path} is a folder. Give the path of a file, or of a folder that holds only Parquet files."
        )
    # Open it again with the folders' values as text, so that 007 does not become 7.
    stored = next(found.get_fragments()).physical_schema.names
    keys = [(name, pa.string()) for name in found.schema.names if name not in stored]
    as_text = dataset.partitioning(pa.schema(keys), flavor="hive")
    found = dataset.dataset(path, format="parquet", partitioning=as_text)
    return _from_batches(found.schema, found.to_batches(batch_size=_block_rows(len(found.schema))), options)


def to_arrow(series: pd.Series) -> pa.ChunkedArray:
    """Convert a Series of any dtype to Arrow numbers, booleans, dates, durations or text."""
    dtype = series.dtype
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: column {series.name!r}.", column=str(series.name))
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes
        return to_arrow(pd.Series(dtype.categories)).take(pa.array(codes, mask=codes < 0))
    if isinstance(dtype, pd.PeriodDtype):
        return to_arrow(series.dt.start_time)
    if isinstance(dtype, pd.SparseDtype):
        return to_arrow(series.sparse.to_dense())
    if not isinstance(dtype, pd.IntervalDtype):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):  # an object column may hold anything
            return _simplify(pa.table([pa.array(series, from_pandas=True)], names=[""])[0])
    cells = [to_text(value).encode(errors="replace") or None for value in series.tolist()]
    return pa.chunked_array([cells], pa.string())


def to_text(value: object) -> str:
    """Write one cell of a DataFrame as text, which is empty if the value is missing."""
    if isinstance(value, str):
        return value
    return "" if pd.isna(value) is True else spell(value)  # for a list, isna gives an array


def _simplify(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast any Arrow column to numbers, booleans, dates, durations or text."""
    types = pa.types
    kind = array.type
    if types.is_dictionary(kind):
        return _simplify(array.cast(kind.value_type))
    if types.is_decimal(kind):  # by way of text, since Arrow's own cast is off by a rounding
        return array.cast(pa.string()).cast(pa.float64())
    if types.is_float16(kind):
        return array.cast(pa.float64())
    if types.is_large_string(kind) or types.is_string_view(kind) or types.is_null(kind):
        return array.cast(pa.string())
    is_temporal = types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind)
    if is_temporal or types.is_integer(kind) or types.is_floating(kind) or kind in (pa.string(), pa.bool_()):
        return array
    return pa.chunked_array([[spell(value) or None for value in array.to_pylist()]], pa.string())


def _list_lengths(frame: pd.DataFrame, options: ReadOptions) -> dict[str, int]:
    """Give the length of each column of lists. With a model, only its own lists are unpacked."""
    found = {} if options.known else find_lists(frame)
    return found | dict(options.lists)


def _from_batches(
    schema: pa.Schema, batches: Iterator[pa.RecordBatch], options: ReadOptions
) -> tuple[Layout, Iterator[Block]]:
    """Turn Parquet's batches into blocks, restoring what pandas has encoded in them."""
    periods = {}  # pandas saves a period as a count, and notes its dtype
    for saved in (schema.pandas_metadata or {}).get("columns", []):
        if saved["numpy_type"].startswith("period["):
            periods[saved.get("field_name")] = saved["numpy_type"]

    header = {}  # an index without a name is left out, unless it holds dates
    for position, field in enumerate(schema):
        if not re.fullmatch(r"__index_level_\d+__", field.name):
            header[position] = field.name
        elif field.name in periods or pa.types.is_timestamp(field.type):
            header[position] = "index"

    first = list(islice(batches, 1))
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    top = pa.Table.from_batches(first, schema).select(nested).to_pandas(ignore_metadata=True)
    lengths = _list_lengths(top, options)

    def columns(array: pa.Array, name: str) -> list[pa.ChunkedArray]:
        if lengths.get(name):
            items = unpack_lists(array.to_pandas().to_frame(name), lengths)
            return [to_arrow(series) for _, series in items.items()]
        if name not in periods:
            return [_simplify(pa.chunked_array([array]))]
        counts = np.asarray(getattr(array, "storage", array).fill_null(pd.NaT.value))
        return [to_arrow(pd.Series(pd.arrays.PeriodArray(counts, dtype=periods[name])))]

    stored = schema.names
    parts = (
        [column for i in header for column in columns(batch.column(i), stored[i])]
        for batch in chain(first, batches)
    )
    names = [item for name in header.values() for item in item_names(name, lengths.get(name, 0)) or [name]]
    return Layout.of(names, len(names)), _as_blocks(parts)


def _as_blocks(parts: Iterable[list[pa.ChunkedArray]]) -> Iterator[Block]:
    """Make a Block of each list of columns, numbering the rows from 1."""
    done = 0
    for columns in parts:
        cells = pa.table(columns, names=positional(len(columns)))
        yield Block(cells, np.arange(len(cells)) + done + 1)
        done += len(cells)


def _block_rows(width: int) -> int:
    return min(100_000, max(500, BLOCK_CELLS // max(1, width)))
