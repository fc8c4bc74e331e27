import pytest

from geoannot.errors import GeoannotError
from geoannot.server.rider_directory import accept_unread_upload, sanitize_file_name, validate_upload
from geoannot.settings import Settings
from tests.readers.factories import encode_zip, write_file
from tests.server.sites import create_export


@pytest.mark.parametrize("name", ["nul", "aux.csv", "COM1.tar.gz"])
def test_reserved_file_name_gets_a_prefix(name):
    assert sanitize_file_name(name) == f"upload-{name}"


@pytest.mark.parametrize(
    ("content", "is_kept"), [("time,lat,lon\n03/05/2026 10:00:00,52,13\n", True), ("Dear organiser", False)]
)
def test_archive_is_kept_only_if_it_may_contain_a_ride(tmp_path, content, is_kept):
    path = write_file(tmp_path / "upload/ride.zip", encode_zip({"ride.csv": content}))
    files, rejections = validate_upload(path, Settings())
    assert (len(files), len(rejections)) == (is_kept, not is_kept)


def test_upload_that_crashed_its_reader_is_kept_unless_it_is_an_account_export(tmp_path):
    (file,) = accept_unread_upload(write_file(tmp_path / "ride.zip", encode_zip({"ride.csv": "1,2"})))
    assert "failed to read" in file.reports[0]["problems"][0]
    with pytest.raises(GeoannotError):
        accept_unread_upload(write_file(tmp_path / "export.zip", create_export()))
