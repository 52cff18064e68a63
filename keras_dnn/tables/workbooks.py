"""Read spreadsheets: xlsx, xls and ods."""

import io
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pyarrow as pa

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.blocks import Block, keep_data_rows
from keras_dnn.tables.cells import spell
from keras_dnn.tables.header import HEAD_ROWS, find_header
from keras_dnn.tables.layout import RESAVE, UNSAVED, Layout, ReadOptions, filled_length
from keras_dnn.tables.names import fold

MAX_SHEET_CELLS = 50_000_000  # from A1 to the last row and column in use
MAX_WORKBOOK_BYTES = 2_000_000_000  # unpacked
SMALL_SHEET = 1_000_000  # cells, which cost little even when nearly all are empty
# The column and row of a cell that has content, and of a formula that has no saved value.
XLSX_CELL = re.compile(rb'<(?:\w+:)?c (?:[^>]*? )?r="([A-Z]+)(\d+)"[^>/]*>\s*<[^/]')
XLSX_UNSAVED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>/]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
# The record that starts a sheet, and the row and column in the records of text, numbers and booleans.
XLS_SHEET = b"\x09\x08\x10\x00\x00\x06\x10\x00"
XLS_CELL = re.compile(rb"(?s)(?:\xfd\x00\x0a|\x03\x02\x0e|\x7e\x02\x0a|\x05\x02\x08)\x00(...\x00)")
ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and last (row, column), from 0


class Sheet(NamedTuple):
    """The typed values of one sheet."""

    rows: list[list[Any]]  # from A1
    unsaved: list[tuple[int, int]]  # the (row, column) of each formula without a value
    notices: tuple[Notice, ...]


def read_sheet(content: bytes, options: ReadOptions) -> tuple[Layout, Iterator[Block]]:
    """Read one sheet as a single block. Its cells become text first, to be tidied as a CSV file's are."""
    from python_calamine import CalamineError

    try:
        values, unsaved, notices = _load(content, options.sheet)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(
            f"The file is not a workbook that can be read ({error}). Save it as xlsx or CSV."
        ) from error
    rows = [[_spell(value) for value in row] if row.count("") < len(row) else [] for row in values]
    filled = [i for i, row in enumerate(rows) if filled_length(row)]
    if len(filled) < 2 and unsaved:
        raise InputError(f"The sheet holds {UNSAVED}. {RESAVE}")

    # Cut off the empty columns on the left and the right.
    margin = min((len(rows[i]) - filled_length(rows[i][::-1]) for i in filled), default=0)
    width = max(map(filled_length, rows), default=0) - margin
    rows = [row[margin : margin + width] for row in rows]

    head = [(i + 1, rows[i]) for i in filled[:HEAD_ROWS]]
    header = find_header(head, options, "row")
    start = head[header.data_start - 1][0] if header.data_start else filled[0]
    block = Block.of(rows[start:], range(start + 1, len(rows) + 1), width)

    with_unsaved = {column - margin for row, column in unsaved if row >= start} & set(range(width))
    empty = frozenset(i for i in with_unsaved if block.cells[i].null_count == len(block.lines))
    if with_unsaved - empty:
        text = f"Some cells hold {UNSAVED}, and were read as missing. {RESAVE}"
        notices += (Notice(text, topic="formulas"),)
    layout = Layout.of(
        header.names, width, notices=notices + header.notices, captions=header.captions, unsaved=empty
    )

    def restore_numbers(block: Block) -> Block:
        """Give a column of numbers its type back, now that the titles and notes are gone."""
        columns = block.cells.columns
        for i in range(width):
            cells = [values[line - 1][margin + i] for line in block.lines.tolist()]
            if all(type(cell) in (float, int) or cell == "" for cell in cells):
                columns[i] = pa.array([None if cell == "" else cell for cell in cells], pa.float64())
        return block._replace(cells=pa.table(columns, names=block.cells.column_names))

    return layout, map(restore_numbers, keep_data_rows(iter([block]), layout, options))


def _load(content: bytes, wanted: str | None) -> Sheet:
    """Load the sheet asked for, or else the first visible one that holds a table.

    A sheet is loaded as a full rectangle, so one far-off cell in a small file could exhaust the memory.
    Each format is therefore measured first.
    """
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
    size = sum(entry.file_size for entry in archive.infolist()) if archive else len(content)
    if size > MAX_WORKBOOK_BYTES:
        raise InputError(f"A workbook may unpack to at most {MAX_WORKBOOK_BYTES:,} bytes. Save it as CSV.")
    ods_merges = None
    parts = {}
    if archive:
        parts = _xlsx_parts(archive)
        if "content.xml" in archive.namelist():
            ods_merges = _measure_ods(archive, size)
    else:
        _measure_xls(content)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))

    @cache
    def load(name: str) -> tuple[Any, list[tuple[int, int]]]:
        unsaved = _measure_xlsx(archive.read(parts[name])) if archive and name in parts else []
        sheet = book.get_sheet_by_name(name, load_merged_cells=ods_merges is None)
        last_row, last_column = sheet.end or (0, 0)
        _check_span(last_row + 1, last_column + 1, size)
        return sheet, unsaved

    def has_a_table(name: str) -> bool:
        try:
            sheet, unsaved = load(name)
        except InputError:  # too large, which matters only if this is the sheet to read
            return True
        return bool(unsaved or min(sheet.height, sheet.width) > 1)

    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if wanted is not None:
        names = [name for name in book.sheet_names if fold(name) == fold(wanted)]
        if not names:
            raise InputError(f"There is no sheet {wanted!r}. The sheets are {book.sheet_names}.")
    names = names or book.sheet_names
    tables = [name for name in names if len(names) == 1 or has_a_table(name)]
    sheet, unsaved = load((tables or names)[0])
    notices: tuple[Notice, ...] = ()
    if others := tables[1:]:
        text = f"Read the sheet {sheet.name!r}; "
        notices = (Notice(text, Option("sheet"), f" picks another, of {others}.", topic="sheet"),)

    rows = sheet.to_python(skip_empty_area=False)
    merges = sheet.merged_cell_ranges if ods_merges is None else ods_merges[sheet.name]
    for (top, left), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:  # a label merged down belongs to each of its rows
            row[left : left + 1] = rows[top][left : left + 1]
    return Sheet(rows, unsaved, notices)


def _check_span(rows: int, columns: int, size: int) -> None:
    """Refuse a huge sheet, or one with more cells than its `size` in bytes, which must be mostly empty."""
    most = min(MAX_SHEET_CELLS, max(SMALL_SHEET, size))
    if rows * columns > most:
        raise InputError(
            f"A sheet of this size may span at most {most:,} cells, and one reaches column "
            f"{_column_letters(columns)} and row {rows:,}. Delete any stray cells, or save the table as CSV."
        )


def _xlsx_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map each sheet's name to the file in the archive that holds it."""
    index = "xl/workbook.xml"
    links = "xl/_rels/workbook.xml.rels"
    if not {index, links} <= set(archive.namelist()):
        return {}
    targets = {link.get("Id"): link.get("Target", "") for link in ElementTree.fromstring(archive.read(links))}
    parts = {}
    for sheet in ElementTree.fromstring(archive.read(index)).iterfind(".//{*}sheet"):
        for key, link in sheet.items():
            part = "xl/" + targets.get(link, "").removeprefix("/").removeprefix("xl/")
            if key.endswith("}id") and part in archive.namelist():
                parts[sheet.get("name", "")] = part
    return parts


def _measure_xlsx(sheet: bytes) -> list[tuple[int, int]]:
    """Check a sheet's span, and find its formulas without values."""
    last_rows = {cell[1]: cell[2] for cell in XLSX_CELL.finditer(sheet)}
    rows = max(map(int, last_rows.values()), default=0)
    columns = max(map(_column_number, last_rows), default=0)
    _check_span(rows, columns, len(sheet))
    unsaved = XLSX_UNSAVED.findall(sheet) if b"<f" in sheet else []
    return [(int(row) - 1, _column_number(column) - 1) for column, row in unsaved]


def _measure_xls(content: bytes) -> None:
    """Check the span of each sheet of an xls file."""
    for sheet in content.split(XLS_SHEET)[1:]:
        if cells := [struct.unpack("<HH", place) for place in XLS_CELL.findall(sheet)]:
            rows, columns = zip(*cells, strict=True)
            _check_span(max(rows) + 1, max(columns) + 1, len(content))


def _measure_ods(archive: zipfile.ZipFile, size: int) -> dict[str, list[Merge]]:
    """Check each sheet's span, and find its merged cells, which calamine does not report."""

    def count(element: ElementTree.Element, what: str) -> int:
        number = element.get(f"{ODS}number-{what}", "1")
        return int(number) if number.isdecimal() else 1

    merges: dict[str, list[Merge]] = defaultdict(list)
    name = ""
    row = width = 0
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if (event, element.tag) == ("start", f"{ODS}table"):
            name = element.get(f"{ODS}name", "")
            row = width = 0
        elif (event, element.tag) == ("end", f"{ODS}table-row"):
            column = 0
            rows = count(element, "rows-repeated")
            for cell in element:
                down = count(cell, "rows-spanned")
                if down > 1:
                    merges[name].append(((row, column), (row + down - 1, column)))
                column += count(cell, "columns-repeated")
                if len(cell) or any(key.endswith("}value-type") for key in cell.attrib):
                    width = max(width, column)
                    _check_span(row + rows, width, size)
            row += rows
            element.clear()
    return merges


def _column_number(letters: bytes) -> int:
    """Convert a column's letters to its number: A is 1, and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> str:
    """Convert a column's number to its letters."""
    if not number:
        return ""
    rest, letter = divmod(number - 1, 26)
    return _column_letters(rest) + chr(ord("A") + letter)


def _spell(value: object) -> str:
    """Write a value as text. The number 1.234 gains a zero, so that its point is no thousands mark."""
    text = spell(value)
    return text + "0" if isinstance(value, float) and text[-4:-3] == "." else text
