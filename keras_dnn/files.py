"""Write files atomically: if anything goes wrong, the earlier file stays whole.

The content goes to a temporary file, the draft, which is renamed into place once it is complete.
"""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from keras_dnn.errors import InputError

AnyPath = str | os.PathLike[str]
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_LINKS = 40  # Linux gives up on a chain of symbolic links at the same length


def expand_home(path: AnyPath) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, this accepts a file name such as ~draft.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resolve_path(path: AnyPath) -> Path:
    """Return the absolute path, with ~ expanded and symbolic links resolved."""
    return Path(os.path.realpath(expand_home(path)))


def check_output(path: AnyPath, *inputs: AnyPath | None) -> None:
    """Refuse an output path that cannot be written or is one of `inputs`. Call this before any work."""
    target = resolve_path(path)
    for other in (resolve_path(name) for name in inputs if name is not None):
        if target == other or (target.exists() and other.exists() and target.samefile(other)):
            raise InputError(
                f"writing to {path} would overwrite a file that this run uses; choose another name"
            )
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise InputError(f"cannot write to {path}: it is a folder; give a file name")
    if not is_stream(path):  # create a draft, to prove that the folder can be written to
        with _draft_file(path) as draft:
            draft.unlink()  # here as well, in case an interrupt cuts the clean-up short


def _file_descriptor(path: AnyPath) -> int | None:
    """Return the file descriptor that a name such as /dev/stdout or /dev/fd/3 stands for, or None."""
    link = Path(path)
    for _ in range(MAX_LINKS):
        link = resolve_path(link.parent) / link.name
        if match := re.fullmatch(rf"/(?:dev|proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)", str(link)):
            return int(match[1])
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def is_stream(path: AnyPath) -> bool:
    """Tell whether this is a pipe, a device or an open descriptor. These must never be replaced."""
    path = expand_home(path)
    return _file_descriptor(path) is not None or path.is_fifo() or path.is_char_device()


@contextmanager
def writing(path: AnyPath) -> Iterator[IO[bytes]]:
    """Yield a binary stream. A file changes only if the block succeeds; a pipe gets bytes as they come."""
    descriptor = _file_descriptor(path)
    if descriptor is not None:
        sys.stdout.flush()
        # Opened again by name, a log that the shell appends to would be emptied.
        with open(descriptor, "wb", closefd=False) as stream:
            yield stream
    elif is_stream(path):
        with expand_home(path).open("wb") as stream:
            yield stream
    else:
        with atomic_write(path) as draft, draft.open("wb+") as stream:
            yield stream


@contextmanager
def atomic_write(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path to write to. It takes the place of `path` only if the block succeeds."""
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            with draft.open("rb") as source, writing(path) as stream:
                shutil.copyfileobj(source, stream)
        return
    with _draft_file(path) as draft, _reword_full_disk(path):
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(resolve_path(path))


@contextmanager
def _reword_full_disk(path: AnyPath) -> Iterator[None]:
    """Reword a full-disk error, so that it names `path` and not its draft."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL_ERRORS:
            raise
        cause = os.strerror(error.errno)
        raise OSError(f"cannot write to {path}: {cause}. Make room, or write elsewhere.") from error


@contextmanager
def _draft_file(path: AnyPath) -> Iterator[Path]:
    """Yield an empty temporary file with the extension of `path`, and remove it afterwards.

    It lies in the same folder, where renaming is atomic and a new file gets the folder's usual permissions.
    """
    target = resolve_path(path)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write to {path}: it is read-only")
    # The file is created inside the `try`, so that no interrupt can leave it behind.
    draft = target.parent / f".writing-{secrets.token_hex(8)}-{Path(path).name[-40:]}"
    try:
        try:
            draft.touch(exist_ok=False)
        except OSError as error:
            raise type(error)(f"cannot write to {path}: {error.strerror} ({target.parent})") from None
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
    finally:
        with suppress(OSError):  # it has been moved, or was never made
            draft.unlink()


@contextmanager
def writing_folder(path: AnyPath, marker: str) -> Iterator[Path]:
    """Yield a temporary folder, whose files move into `path` only if the block succeeds.

    Files of other names stay in `path`. It must be new or empty, or hold the file `marker`.
    """
    target = resolve_path(path)
    is_empty = target.is_dir() and not any(target.iterdir())
    if target.exists() and not is_empty and not (target / marker).exists():
        raise InputError(f"cannot write to {path}: it holds something else; choose another name")
    # A folder that exists may be a disk of its own, and files cannot be renamed across disks.
    scratch = (target if target.exists() else target.parent) / f".writing-{secrets.token_hex(8)}"
    draft = scratch / "draft"
    moves = []
    try:
        with _reword_full_disk(path):
            draft.mkdir(parents=True)
            yield draft
        moves = list(_renames_to_merge(draft, target))
        for source, destination in moves:
            source.rename(destination)
    except BaseException:  # undo the renames that were made
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                destination.rename(source)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _renames_to_merge(new: Path, old: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the renames that put `new` in the place of `old`. A replaced file is set aside, beside `new`."""
    if not os.path.lexists(old):
        yield new, old
    elif new.is_dir() != old.is_dir():
        raise InputError(f"cannot write to {old}: it holds something else; choose another name")
    elif new.is_dir():
        for entry in sorted(new.iterdir()):
            yield from _renames_to_merge(entry, old / entry.name)
    else:
        yield old, new.with_name(f"{new.name}.earlier")
        yield new, old
