import errno
import os

import pytest

from dualiq import DualiqError
from dualiq.files import new_folder, write_atomically
from problems import python

DIES_WRITING = """
import os, pathlib, sys
from dualiq.files import new_folder
with new_folder(pathlib.Path(sys.argv[1])) as scratch:
    (scratch / "half").touch()
    os._exit(0)
"""


@pytest.mark.parametrize("exists", [True, False])
def test_a_killed_writers_scratch_is_cleared(exists, tmp_path):
    out = tmp_path / "out[1]"
    if exists:
        out.mkdir()
    python(DIES_WRITING, out)
    assert list(tmp_path.rglob("half"))
    with new_folder(out) as scratch:
        (scratch / "whole").touch()
    assert sorted(tmp_path.rglob("*")) == [out, out / "whole"]


def test_a_live_writers_scratch_is_left_alone(tmp_path):
    with new_folder(tmp_path) as scratch:
        (scratch / "first").touch()
        with pytest.raises(DualiqError, match="in use"), new_folder(tmp_path):
            pass
    assert list(tmp_path.iterdir()) == [tmp_path / "first"]


def test_a_users_hidden_folder_is_not_taken_for_scratch(tmp_path):
    (tmp_path / ".mine.partial").mkdir()
    with pytest.raises(DualiqError, match="already exists"), new_folder(tmp_path):
        pass


def test_a_full_disk_names_the_file_and_keeps_its_content(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(path := tmp_path / "kept", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*kept'"):
        write_atomically(path, b"new")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
