"""Read the entries of a .keras file, which is a zip archive, or say what is wrong with the file."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from keras_dnn.errors import InputError
from keras_dnn.files import AnyPath, resolve_path

GRAPH = "config.json"
WEIGHTS = "model.weights.h5"
DESCRIPTION = "assets/keras_dnn.json"
METADATA = "metadata.json"

# An entry may unpack to this many times the file's size, plus the spare bytes. Keras does not compress, so
# this only leaves room for an archive that someone has zipped again. More would let in a zip bomb.
MAX_INFLATION = 10
SPARE_BYTES = 2**24

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError)
DAMAGED = "it is damaged or cut short ({}). Copy it again, or train again."


class Archive(NamedTuple):
    """An open zip archive that may be damaged, with the size of its file in bytes."""

    entries: zipfile.ZipFile
    size: int

    def read(self, name: str) -> bytes:
        """Read one entry, unless it is missing, damaged or implausibly large."""
        if name not in self.entries.namelist():
            raise InputError(DAMAGED.format(f"{name} is missing"))
        entry = self.entries.getinfo(name)
        if entry.file_size > MAX_INFLATION * self.size + SPARE_BYTES:
            raise InputError(
                f"{name} claims a size of {entry.file_size:,} bytes, too large for a file of {self.size:,}."
            )
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(DAMAGED.format(f"{name} is compressed in an unusual way"))
        try:
            with self.entries.open(entry) as stream:
                return stream.read(entry.file_size + 1)  # a bare read() would inflate all there is
        except ZIP_ERRORS as error:
            raise InputError(DAMAGED.format(error)) from error

    def json(self, name: str) -> dict[str, Any]:
        """Read one entry as a JSON object."""
        try:
            found = json.loads(self.read(name))
        except (json.JSONDecodeError, UnicodeError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise InputError(DAMAGED.format(f"{name} is not a JSON object"))
        return found


@contextmanager
def open_archive(path: AnyPath, ours: bool = True) -> Iterator[Archive]:
    """Open a .keras file. With `ours`, refuse one that lacks keras-dnn's description."""
    location = resolve_path(path)
    if not location.exists():
        raise FileNotFoundError(f"There is no model file {str(path)!r}.")
    if not location.is_file():
        raise InputError("it is a folder or a stream, not a model file.")
    with location.open("rb") as file:
        start = file.read(2)
        if start != b"PK":  # how every zip archive starts
            what = "not a .keras model file" if start else "empty"
            raise InputError(f"it is {what}. Give a file that `keras-dnn train` wrote.")
        try:
            entries = zipfile.ZipFile(file)
        except ZIP_ERRORS as error:
            raise InputError(DAMAGED.format("truncated: the end of the archive is unreadable")) from error
        if ours and DESCRIPTION not in entries.namelist():
            if GRAPH not in entries.namelist():
                raise InputError("it is a zip archive, but not a .keras model file.")
            raise InputError(
                "it is a Keras model that keras-dnn did not write, so it does not say how to read a table."
            )
        yield Archive(entries, location.stat().st_size)
