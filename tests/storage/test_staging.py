import errno
import os

import pytest

from geoannot.errors import GeoannotError
from geoannot.storage import staging
from geoannot.storage.files import write_atomically
from tests.campaigns import read_published_files


def publish_files(directory, contents):
    with staging.stage_output(directory, log_message=print) as staging_directory:
        for name, text in contents.items():
            (staging_directory / name).write_text(text)
        staging.commit_output(staging_directory, {"geoannot_version": "0"})


@pytest.mark.parametrize("refused_name", ["manifest.json", "b", "c", "new", "stale"])
def test_a_refused_rename_or_removal_restores_the_earlier_files(tmp_path, monkeypatch, refused_name):
    publish_files(tmp_path, dict.fromkeys(["a", "b", "c", "stale"], "old"))
    before = read_published_files(tmp_path)
    fault = (
        "import sys\n"
        "def refuse(event, args):\n"
        f"    if event in ('os.rename', 'os.remove') and {str(tmp_path / refused_name)!r} in args:\n"
        "        raise PermissionError(1, 'Operation not permitted')\n"
        "sys.addaudithook(refuse)\n"
    )
    monkeypatch.setattr(staging, "_COMMIT_SCRIPT", fault + staging._COMMIT_SCRIPT)
    with pytest.raises(GeoannotError, match=f"Cannot replace .*{refused_name}"):
        publish_files(tmp_path, dict.fromkeys(["a", "b", "c", "new"], "new"))
    assert read_published_files(tmp_path) == before


def test_a_failed_write_names_the_path(tmp_path):
    with pytest.raises(OSError, match=r"No space.*entry"), write_atomically(tmp_path / "entry"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with pytest.raises(GeoannotError, match=str(tmp_path)), staging.stage_output(tmp_path, log_message=print):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
