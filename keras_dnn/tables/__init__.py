"""One reader for every table: bytes → rows of text → a kind for each column → typed values."""

from keras_dnn.tables.column import AS_ASKED, Column
from keras_dnn.tables.frames import describe_frame, typed_values
from keras_dnn.tables.layout import MAX_COLUMNS, check_width
from keras_dnn.tables.levels import MAX_LEVELS, Levels, level_name, name_in
from keras_dnn.tables.names import fold, listing, locate, positional
from keras_dnn.tables.sources import Source
from keras_dnn.tables.streaming import read_batches
from keras_dnn.tables.table import Table, read_table
from keras_dnn.tables.target import MAX_CLASSES
from keras_dnn.tables.typed import as_frame

__all__ = [
    "AS_ASKED",
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_LEVELS",
    "Column",
    "Levels",
    "Source",
    "Table",
    "as_frame",
    "check_width",
    "describe_frame",
    "fold",
    "level_name",
    "listing",
    "locate",
    "name_in",
    "positional",
    "read_batches",
    "read_table",
    "typed_values",
]
