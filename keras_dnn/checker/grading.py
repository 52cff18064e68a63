"""Grade every submission in a folder, in parallel, with one row for each."""

import csv
import io
import os
import re
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from keras_dnn.checker.running.source import CODE_SUFFIXES, read_cells
from keras_dnn.checker.verdict import CheckResult
from keras_dnn.errors import InputError
from keras_dnn.files import writing

STATUSES = ("passed", "failed", "not checked")
DATA_SUFFIXES = (".csv", ".tsv", ".json", ".npy", ".npz", ".h5", ".xlsx")  # these are nobody's submission
MOST_FILES = 12  # checked in one submission
MOST_UNPACKED_BYTES = 200_000_000
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")  # a spreadsheet would run a cell that starts so


@dataclass(frozen=True)
class Grade:
    """The verdict on one submission.

    Attributes
    ----------
    status : {"passed", "failed", "not checked"}
    scores : dict
        One column of the spreadsheet for each key. None leaves the cell empty.
    cause, where : str
        The first mistake and its line, or why there is no verdict.
    mistakes : list of str
        The kinds of mistake made, which the summary counts.
    """

    status: str
    scores: Mapping[str, float | None] = field(default_factory=dict)
    cause: str = ""
    where: str = ""
    mistakes: Sequence[str] = ()

    @classmethod
    def of(cls, result: CheckResult) -> "Grade":
        """Sum up a check."""
        first = next(iter(result.findings), result.crash)
        cause = " ".join((result.to_dict(lambda option: f"the {option.name}")["cause"] or "").split())
        return cls(result.status, result.scores, cause, first.where if first else "", result.mistakes)


@dataclass(repr=False)
class Grades:
    """The grades of a class. It prints as a summary, and is true only if every submission passed.

    Attributes
    ----------
    grades : dict
        The `Grade` of each submission, by the name of its file or folder.

    Examples
    --------
    >>> grades = Grades({"ada.py": Grade("passed", {"backward": 1})})
    >>> grades.rows
    [{'file': 'ada.py', 'status': 'passed', 'backward': 1, 'cause': '', 'where': ''}]
    """

    grades: dict[str, Grade]

    def __bool__(self) -> bool:
        return self.counts["passed"] == len(self.grades)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """One dict for each submission, all with the same keys. `pandas.DataFrame` takes them."""
        blank = dict.fromkeys(column for grade in self.grades.values() for column in grade.scores)
        return [
            {
                "file": name,
                "status": grade.status,
                **blank,
                **grade.scores,
                "cause": grade.cause,
                "where": grade.where,
            }
            for name, grade in self.grades.items()
        ]

    @property
    def counts(self) -> dict[str, int]:
        """The number of submissions with each status."""
        return {status: sum(grade.status == status for grade in self.grades.values()) for status in STATUSES}

    @property
    def mistakes(self) -> list[tuple[str, int]]:
        """Each kind of mistake with the number of submissions that make it, the commonest first."""
        kinds = (kind for grade in self.grades.values() for kind in dict.fromkeys(grade.mistakes))
        return Counter(kinds).most_common()

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        lines = [f"Submissions: {len(self.grades)} ({counts})"]
        if self.mistakes:
            lines += [
                "",
                "The commonest mistakes:",
                *(f"{count:5}  {kind}" for kind, count in self.mistakes[:10]),
            ]
        return "\n".join(lines)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rows as CSV. Text that a spreadsheet would run as a formula gets a ' in front."""
        rows = self.rows
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        for cells in [list(rows[0]), *(row.values() for row in rows)]:
            writer.writerow(
                f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in cells
            )
        encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"  # Excel needs the BOM
        with writing(path) as stream:
            stream.write(text.getvalue().encode(encoding, "replace"))


def grade_folder(
    folder: Path, grade_file: Callable[[Path], Grade], on_progress: Callable[[float], None] | None = None
) -> Grades:
    """Grade each file, subfolder and zip archive in a folder.

    Parameters
    ----------
    folder : Path
    grade_file : callable
        Grades one .py or .ipynb file. It is called from several threads, so it should do its work in a child
        process, with `run_isolated`. Any error that it raises becomes a row that is "not checked".
    on_progress : callable, optional
        It is called with the share of the submissions that are done.
    """
    submissions = [
        path
        for path in sorted(folder.iterdir())
        if is_visible(path.name) and (path.is_dir() or path.suffix.lower() not in DATA_SUFFIXES)
    ]
    if not submissions:
        raise InputError(f"{folder} holds no submissions: no .py or .ipynb file, subfolder or zip archive")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    pool = ThreadPoolExecutor(cores)
    try:
        futures = {path.name: pool.submit(grade_submission, path, grade_file) for path in submissions}
        for done, _ in enumerate(as_completed(futures.values()), start=1):
            if on_progress:
                on_progress(done / len(futures))
    finally:
        pool.shutdown(cancel_futures=True)
    return Grades({name: future.result() for name, future in futures.items()})


def is_visible(name: str) -> bool:
    """Tell a student's file from the likes of .DS_Store, __MACOSX and .ipynb_checkpoints."""
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "venv", "site-packages")


def grade_submission(path: Path, grade_file: Callable[[Path], Grade]) -> Grade:
    """Grade a file, a folder or an archive. Whatever goes wrong, the rest of the class is still graded."""
    try:
        if path.is_dir():
            return grade_subfolder(path, grade_file)
        if path.suffix.lower() == ".zip":
            return grade_archive(path, grade_file)
        return grade_file(path)
    except (InputError, OSError, zipfile.BadZipFile) as error:
        return Grade("not checked", cause=str(error))
    except Exception as error:
        last_line = str(error).strip().rpartition("\n")[2]
        return Grade("not checked", cause=f"The check itself failed: {last_line}")


def grade_archive(path: Path, grade_file: Callable[[Path], Grade]) -> Grade:
    """Unpack a zip archive into a temporary folder, and grade that."""
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as folder:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MOST_UNPACKED_BYTES or len(members) > 10_000:
            raise InputError(f"{path.name} holds more than {MOST_UNPACKED_BYTES:,} bytes or 10,000 files")
        archive.extractall(
            folder, [member for member in members if not member.filename.lower().endswith(".zip")]
        )
        return grade_subfolder(Path(folder), grade_file)


def grade_subfolder(folder: Path, grade_file: Callable[[Path], Grade]) -> Grade:
    """Grade the programs in a folder, and return the worst verdict. Modules count only if those give none."""
    files = [
        path
        for path in sorted(folder.rglob("*"), key=lambda path: (len(path.parts), path))
        if path.suffix.lower() in (*CODE_SUFFIXES, ".zip")
        and all(map(is_visible, path.relative_to(folder).parts))
    ]
    if not files:
        raise InputError("the submission holds no .py or .ipynb file")
    imported = set().union(*map(imported_names, files[:200]))
    programs = [path for path in files if path.stem not in imported and path.stem != "__init__"]
    grades: list[Grade] = []
    for group in (programs, [path for path in files if path not in programs]):
        for path in group[:MOST_FILES]:
            grade = grade_submission(path, grade_file)
            grades.append(replace(grade, where=grade.where or path.name))
        for status in ("failed", "passed"):
            if found := [grade for grade in grades if grade.status == status]:
                # Each of the course's notebooks has columns of its own.
                scores = {name: score for grade in grades for name, score in grade.scores.items()}
                return replace(found[0], scores={**scores, **found[0].scores})
    return grades[0]


def imported_names(path: Path) -> set[str]:
    """Collect the words in a file's import statements."""
    try:
        code = "\n".join(cell.text for cell in read_cells(path))
    except (InputError, OSError):
        return set()
    statements = re.findall(r"^\s*(?:from|import|%run)\s(.*)", code, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(statements))) - {path.stem}
