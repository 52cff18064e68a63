"""Write a file so that, whatever goes wrong, the earlier one stays whole."""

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
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MAX_LINKS = 40


def located(path: AnyPath) -> Path:
    """The file itself, behind any ~ or link."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (pathlib raises on ~name.csv)


def check_output(path: AnyPath, *inputs: AnyPath | None) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is also in use as `inputs`."""
    target = located(path)
    for other in (located(name) for name in inputs if name is not None):
        if target == other or (target.exists() and other.exists() and target.samefile(other)):
            raise InputError(
                f"writing to {path} would overwrite a file that this run uses; choose another name"
            )
    if target.is_dir() or os.fspath(path).endswith(os.sep):
        raise InputError(f"cannot write to {path}: it is a folder; give a file name")
    if not is_stream(path):
        with drafting(path) as draft:
            draft.unlink()  # here as well, in case an interrupt cuts the clean-up short


def descriptor(path: AnyPath) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(MAX_LINKS):
        link = located(link.parent) / link.name
        if match := re.fullmatch(rf"/(?:dev|proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)", str(link)):
            return int(match[1])
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    return None


def is_stream(path: AnyPath) -> bool:
    """A pipe, a device or a file that the shell has opened is written to, but never replaced."""
    return descriptor(path) is not None or Path(path).is_fifo() or Path(path).is_char_device()


@contextmanager
def writing(path: AnyPath) -> Iterator[IO[bytes]]:
    """Yield a binary stream. A file changes only if the block succeeds; a pipe gets bytes as they come."""
    if (number := descriptor(path)) is not None:
        sys.stdout.flush()
        # Opened again by name, a log that the shell appends to would be emptied.
        with open(number, "wb", closefd=False) as stream:
            yield stream
    elif is_stream(path):
        with Path(path).open("wb") as stream:
            yield stream
    else:
        with replacing(path) as draft, draft.open("wb+") as stream:
            yield stream


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path to write to. It takes the place of `path` only if the block succeeds."""
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            with draft.open("rb") as source, writing(path) as stream:
                shutil.copyfileobj(source, stream)
        return
    with drafting(path) as draft, explaining_full_disk(path):
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(located(path))


@contextmanager
def explaining_full_disk(path: AnyPath) -> Iterator[None]:
    """Reword a lack of room, so that the error names `path` and not its draft."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        cause = os.strerror(error.errno)
        raise OSError(f"cannot write to {path}: {cause}. Make room, or write elsewhere.") from error


@contextmanager
def drafting(path: AnyPath) -> Iterator[Path]:
    """An empty file with the same ending as `path`, and beside it.

    There a move is atomic, and a new file gets the folder's usual permissions.
    """
    target = located(path)
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write to {path}: it is read-only")
    # It is named before it is made, so that it never exists without the promise to remove it.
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
    target = located(path)
    if target.exists() and not (
        target.is_dir() and ((target / marker).exists() or not any(target.iterdir()))
    ):
        raise InputError(f"cannot write to {path}: it holds something else; choose another name")
    # A folder that exists may be a disk of its own, and files cannot be renamed across disks.
    scratch = (target if target.exists() else target.parent) / f".writing-{secrets.token_hex(8)}"
    draft = scratch / "draft"
    moves = []
    try:
        with explaining_full_disk(path):
            draft.mkdir(parents=True)
            yield draft
        moves = list(merging_moves(draft, target))
        for source, destination in moves:
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                destination.rename(source)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def merging_moves(new: Path, old: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the renames that put `new` in the place of `old`. A replaced file is set aside, beside `new`."""
    if not os.path.lexists(old):
        yield new, old
    elif new.is_dir() != old.is_dir():
        raise InputError(f"cannot write to {old}: it holds something else; choose another name")
    elif new.is_dir():
        for entry in sorted(new.iterdir()):
            yield from merging_moves(entry, old / entry.name)
    else:
        yield old, new.with_name(f"{new.name}.earlier")
        yield new, old
