import gzip
import io
import tarfile
import zipfile

from PIL import Image

from geoannot.readers import archives
from tests.readers import factories

RIDE = factories.create_ride_columns(12)
GPX = factories.encode_gpx(RIDE)


def test_nested_and_invalid_members_are_read_without_extraction(read_statuses, tmp_path):
    photo, tar_buffer = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (32, 32)).save(photo, "JPEG")
    with tarfile.open(fileobj=tar_buffer, mode="w:gz") as tar:
        tar.add(factories.write_file(tmp_path / "a.gpx", GPX), "a.gpx")
    members = {
        "../../out.gpx": GPX,
        "__MACOSX/._a": "x",
        "empty": "",
        "notes.txt": "Dear all",
        "x.jpg": photo.getvalue(),
    }
    members |= {
        "inner.zip": factories.encode_zip(factories.encode_sensor_logger(RIDE)),
        "cut.zip": factories.encode_zip({"a": GPX})[:-30],
    }
    members |= {"cut.gz": gzip.compress(GPX.encode())[:-30], "old.tgz": tar_buffer.getvalue()}
    factories.write_file(
        tmp_path / "rides" / "all.zip",
        factories.encode_zip(members | factories.prefix_names("day", factories.encode_phyphox(RIDE))),
    )
    (tmp_path / "rides" / "gone").symlink_to(tmp_path / "nowhere")
    assert read_statuses(tmp_path / "rides") == {"gone": "unreadable"} | factories.prefix_names(
        "all.zip",
        {
            "out.gpx": "coverage",
            "empty": "empty",
            "notes.txt": "no_rows",
            "x.jpg": "photo",
            "day": "roughness",
        }
        | {"inner.zip": "roughness", "cut.zip": "damaged", "cut.gz": "damaged", "old.tgz/a.gpx": "coverage"},
    )
    assert {path.name for path in tmp_path.rglob("*")} == {"a.gpx", "rides", "all.zip", "gone"}


def test_limits_skip_only_the_file_that_exceeds_them(read_statuses, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_MIN_BUDGET_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 50)
    nested = GPX
    for _ in range(archives.MAX_DEPTH + 1):
        nested = factories.encode_zip({"z": nested})
    with zipfile.ZipFile(tmp_path / "rare.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.gpx", GPX)
    files = {
        "deep": nested,
        "big.gz": gzip.compress(bytes(8 << 20)),
        "many.zip": factories.encode_zip(dict.fromkeys(map(str, range(51)), "")),
    }
    files["big.zip"] = factories.encode_zip({"a": bytes(8 << 20), "b.gpx": GPX})
    assert read_statuses(factories.write_files(tmp_path, files)) == {
        "deep/z/z/z/z": "too_deep",
        "big.gz": "too_large",
        "big.zip/a": "too_large",
        "big.zip/b.gpx": "coverage",
        "many.zip": "too_many_files",
        "rare.zip/a.gpx": "unknown_format",
    }
