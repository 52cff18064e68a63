import errno
import os
import sys
import threading
from itertools import count
from pathlib import Path

import pytest

from keras_dnn import files
from keras_dnn.files import atomic_write, check_output, is_stream, writing, writing_folder

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes or /dev")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    return path


def test_the_file_changes_only_once_the_block_succeeds(earlier):
    earlier.chmod(0o640)
    mode = earlier.stat().st_mode
    with atomic_write(earlier) as draft:
        draft.write_text("later")
        assert earlier.read_text() == "earlier"
        assert (draft.stat().st_mode, draft.suffix) == (mode, ".txt")
    assert earlier.read_text() == "later"
    assert earlier.stat().st_mode == mode
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, SystemExit, OSError, ValueError])
def test_a_failure_leaves_the_earlier_file_and_no_litter(earlier, failure):
    with pytest.raises(failure), atomic_write(earlier) as draft:
        draft.write_text("half")
        raise failure
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_full_disk_is_reported_with_the_name_of_the_file(earlier):
    with pytest.raises(OSError, match=r"out\.txt: No space left"), atomic_write(earlier):
        raise OSError(errno.ENOSPC, "as a library puts it")


@posix
def test_a_link_stays_a_link(earlier):
    link = earlier.with_name("latest.txt")
    link.symlink_to(earlier)
    with atomic_write(link) as draft:
        draft.write_text("later")
    assert link.is_symlink() and earlier.read_text() == "later"


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    check_output(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with atomic_write(pipe) as draft:
        draft.write_text("through")
    reader.join(10)
    assert received == ["through"] and pipe.is_fifo()


@posix
def test_an_input_is_refused_under_any_name(earlier):
    soft, hard = earlier.with_name("soft"), earlier.with_name("hard")
    soft.symlink_to(earlier)
    hard.hardlink_to(earlier)
    for name in (earlier, soft, hard, earlier.parent / "x" / ".." / earlier.name):
        with pytest.raises(ValueError, match="would overwrite"):
            check_output(name, None, earlier)


def test_a_tilde_means_home_as_it_does_for_tables(earlier, monkeypatch):
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(earlier.parent))
    with pytest.raises(ValueError, match="would overwrite"):
        check_output(earlier, "~/out.txt")
    with atomic_write("~/out.txt") as draft:
        draft.write_text("later")
    assert earlier.read_text() == "later"


@posix
@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "is a folder"), ("new/", "is a folder"), ("absent/a", "No such file"), ("out.txt/a", "Not a dir")],
)
def test_an_impossible_path_is_refused(earlier, name, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        check_output(f"{earlier.parent}/{name}")


def test_a_read_only_file_is_refused(earlier):
    earlier.chmod(0o444)
    if os.access(earlier, os.W_OK):
        pytest.skip("root may write anywhere")
    with pytest.raises(PermissionError, match="read-only"):
        check_output(earlier)


def test_checking_creates_nothing(tmp_path):
    check_output(tmp_path / "new.txt")
    assert not list(tmp_path.iterdir())


def test_a_new_file_is_made_in_its_own_folder_and_so_has_its_usual_permissions(earlier):
    new = earlier.with_name("n" * 250 + ".txt")
    with atomic_write(new) as draft:
        assert draft.parent.samefile(new.parent)
    assert new.stat().st_mode == earlier.stat().st_mode


def by_stream(path):
    with writing(path) as stream:
        stream.write(b"later")


def by_draft(path):
    with atomic_write(path) as draft:
        draft.write_text("later")


@posix
@pytest.mark.parametrize("write", [by_stream, by_draft])
def test_a_pipe_named_with_a_tilde_is_not_replaced(tmp_path, monkeypatch, write):
    monkeypatch.setenv("HOME", str(tmp_path))
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write("~/pipe")
        assert pipe.is_fifo()
        assert reader.read() == b"later"


@posix
@pytest.mark.parametrize("write", [by_stream, by_draft])
def test_a_log_that_the_shell_appends_to_is_kept(earlier, write):
    with earlier.open("a") as log:
        link = earlier.with_name("stdout")  # as /dev/stdout is
        link.symlink_to(f"/dev/fd/{log.fileno()}")
        assert is_stream(link) and not is_stream(earlier)
        check_output(link)
        write(link)
        log.write("last")
    assert earlier.read_text() == "earlierlaterlast"


def interrupting_line(number):
    lines = count()

    def tracer(frame, event, argument):
        if event == "line" and next(lines) == number:
            raise KeyboardInterrupt
        return tracer if frame.f_code.co_filename == files.__file__ else None

    return tracer


@pytest.mark.parametrize("work", [by_stream, check_output])
def test_an_interrupt_at_any_line_leaves_a_whole_file_and_no_litter(earlier, work):
    usual = sys.gettrace()
    for line in count():
        sys.settrace(interrupting_line(line))
        try:
            work(earlier)
            break
        except KeyboardInterrupt:
            assert list(earlier.parent.iterdir()) == [earlier]
            assert earlier.read_text() in ("earlier", "later")
        finally:
            sys.settrace(usual)
    assert line > 10


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_text() for path in folder.rglob("*")}


def fill(folder, text, names=("marker", "part/weights")):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def test_a_folder_whose_move_fails_at_any_file_is_put_back(tmp_path, monkeypatch):
    fill(tmp_path, "earlier")
    before, rename = contents(tmp_path), Path.rename
    for failing in range(5):
        calls = count()

        def flaky(source, destination, calls=calls, failing=failing):
            if next(calls) == failing:
                raise KeyboardInterrupt
            rename(source, destination)

        monkeypatch.setattr(Path, "rename", flaky)
        with pytest.raises(KeyboardInterrupt), writing_folder(tmp_path, "marker") as draft:
            fill(draft, "later", ["added", "marker", "part/weights"])
        assert contents(tmp_path) == before


def test_a_folder_in_the_place_of_one_of_our_files_is_refused(tmp_path):
    fill(tmp_path, "mine", ["marker", "weights/notes"])
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="holds something else"), writing_folder(tmp_path, "marker") as draft:
        fill(draft, "later", ["marker", "weights"])
    assert contents(tmp_path) == before
