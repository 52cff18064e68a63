import errno
import os
import stat
import threading

import pytest

from keras_dnn.files import check_output, replacing

as_a_user = pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    return path


def test_the_file_changes_only_once_the_block_succeeds(earlier):
    earlier.chmod(0o640)
    with replacing(earlier) as draft:
        draft.write_text("later")
        assert earlier.read_text() == "earlier"
    assert earlier.read_text() == "later"
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o640
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError, ValueError])
def test_a_failure_leaves_the_earlier_file_and_no_litter(earlier, failure):
    with pytest.raises(failure), replacing(earlier) as draft:
        draft.write_text("half")
        raise failure
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_full_disk_is_reported_with_the_name_of_the_file(earlier):
    with pytest.raises(OSError, match=r"out\.txt: No space left"), replacing(earlier):
        raise OSError(errno.ENOSPC, "as a library puts it")


def test_a_link_stays_a_link(earlier):
    link = earlier.with_name("latest.txt")
    link.symlink_to(earlier)
    with replacing(link) as draft:
        draft.write_text("later")
    assert link.is_symlink() and earlier.read_text() == "later"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe, received = tmp_path / "pipe", []
    os.mkfifo(pipe)
    check_output(pipe)
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    with replacing(pipe) as draft:
        draft.write_text("through")
    reader.join(10)
    assert received == ["through"] and pipe.is_fifo()


def test_an_input_is_refused_under_any_name(earlier):
    soft, hard = earlier.with_name("soft"), earlier.with_name("hard")
    soft.symlink_to(earlier)
    hard.hardlink_to(earlier)
    for name in (earlier, soft, hard, earlier.parent / "x" / ".." / earlier.name):
        with pytest.raises(ValueError, match="would overwrite"):
            check_output(name, None, earlier)


def test_a_tilde_means_home_as_it_does_for_tables(earlier, monkeypatch):
    monkeypatch.setenv("HOME", str(earlier.parent))
    with pytest.raises(ValueError, match="would overwrite"):
        check_output(earlier, "~/out.txt")
    with replacing("~/out.txt") as draft:
        draft.write_text("later")
    assert earlier.read_text() == "later"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "is a folder"), ("new/", "is a folder"), ("absent/a", "No such file"), ("out.txt/a", "Not a dir")],
)
def test_an_impossible_path_is_refused(earlier, name, cause):
    with pytest.raises((ValueError, OSError), match=cause):
        check_output(f"{earlier.parent}/{name}")


@as_a_user
def test_a_read_only_file_is_refused(earlier):
    earlier.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        check_output(earlier)


def test_checking_creates_nothing(tmp_path):
    check_output(tmp_path / "new.txt")
    assert not list(tmp_path.iterdir())
