import pytest

from geoannot.core.ride import Photo, SkippedFile
from geoannot.preprocessing import read_ride, read_source
from geoannot.readers.discovery import find_sources
from tests.readers import factories


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to a file with no extension, and reads it with `read_ride`."""
    return lambda content, **options: read_ride(factories.write_file(tmp_path / "file", content), **options)


@pytest.fixture
def read_statuses():
    """A function that maps each file under a path to its `usable`, its problem code or "photo"."""

    def get_status(result):
        if isinstance(result, SkippedFile):
            return result.problem.code
        return "photo" if isinstance(result, Photo) else result.usable

    return lambda path: {
        result.file: get_status(result) for source in find_sources([path]) for result in read_source(source)
    }
