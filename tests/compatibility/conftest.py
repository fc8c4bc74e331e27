"""Files written by commit 3a8143f, which every later version must still open."""

import tarfile
from pathlib import Path

import pytest

RELEASE_ARCHIVE = Path(__file__).with_name("3a8143f.tar.xz")


@pytest.fixture
def release_directory(tmp_path):
    """Unpack the archive into a new directory, which the test may modify."""
    directory = tmp_path / "release"
    with tarfile.open(RELEASE_ARCHIVE) as archive:
        archive.extractall(directory, filter="data")
    return directory
