"""A photo that the default model cannot classify is reported, is no evidence, and is retried later."""

import json
import sys
from contextlib import contextmanager, nullcontext

import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_image

from geoannot.pipeline import runner
from geoannot.pipeline.executors import InlineExecutor
from geoannot.surface.photos import dinov2
from tests.campaigns import read_published_files
from tests.photos import require_photos_extra

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def use_inline_executor(monkeypatch):
    """Run the tasks in this process, where the other patches apply."""
    monkeypatch.setattr(runner, "open_executor", lambda **_: nullcontext(InlineExecutor()))


@contextmanager
def remove_extra():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dinov2, "load_weights", dinov2.load_weights.__wrapped__)
        patch.setitem(sys.modules, "huggingface_hub", None)
        yield


@contextmanager
def fail_download():
    """Make the download fail, and yield the list of attempts."""
    attempts = []

    def raise_connection_error(*arguments, **_):
        attempts.append(arguments)
        raise ConnectionError("no route")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dinov2, "load_weights", dinov2.load_weights.__wrapped__)
        patch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
        yield attempts


@pytest.fixture
def photo_paths(campaign, shared):
    """A photo of sett and one of a flower, both located on the only remaining ride."""
    require_photos_extra()
    ride, *others = campaign.files
    for path in others:
        path.unlink()
    fixes = pd.read_csv(ride).dropna(subset="lat")
    lat, lon = fixes[["lat", "lon"]].iloc[len(fixes) // 2].tolist()
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (lat, 0, 0), 3: "E", 4: (lon, 0, 0)})
    paths = ride.with_name("sett.jpg"), ride.with_name("flower.jpg")
    with Image.open(min((shared / "labelled/scenes/surfaceai/sett").iterdir())) as image:
        image.save(paths[0], exif=exif)
    Image.fromarray(load_sample_image("flower.jpg")).save(paths[1], exif=exif)
    return paths


def list_photo_codes(summary):
    statuses = (status for status in summary.verdicts if status.file.endswith(".jpg"))
    return sorted(status.problems[0].code if status.problems else status.use for status in statuses)


def test_run_without_the_extra_names_it_and_classifies_after_its_installation(campaign, photo_paths):
    with remove_extra():
        summary = campaign.run(privacy_radius_m=0)
        assert list_photo_codes(summary) == ["photos_extra_missing"] * 2
        assert "pip install '.[photos]'" in str(summary)
        assert campaign.run(privacy_radius_m=0).files_read == 0
    files_without_photos = read_published_files(campaign.out)
    assert list_photo_codes(campaign.run(privacy_radius_m=0)) == ["no_street", "photo"]
    assert read_published_files(campaign.out)["sections.parquet"] != files_without_photos["sections.parquet"]


def test_failed_download_is_attempted_once_a_run_and_is_not_cached(campaign, photo_paths):
    with fail_download() as attempts:
        summary = campaign.run(privacy_radius_m=0)
    assert (summary.rides_used, len(attempts)) == (1, 1)
    assert list_photo_codes(summary) == ["photo_model_unavailable"] * 2
    summary = campaign.run(privacy_radius_m=0)
    assert (summary.files_read, list_photo_codes(summary)) == (2, ["no_street", "photo"])
    assert campaign.run(privacy_radius_m=0).files_read == 0


def test_classify_gives_no_label_to_a_photo_without_a_street(photo_paths, cli):
    result = cli("classify", photo_paths[0].parent, "--fuse", "--out", "out.parquet")
    rows = pq.read_table("out.parquet").to_pylist()
    assert [row["label"] for row in rows if row["model"] == "photo-dinov2"] == [None, "sett"]
    assert "flower.jpg" in result.err


def test_classify_and_inspect_name_the_missing_extra(photo_paths, cli):
    with remove_extra():
        result = cli("classify", photo_paths[0].parent, "--out", "out.parquet")
        assert (result.status, result.err.count("[photos]")) == (0, 1)
        assert set(pq.read_table("out.parquet")["model"].to_pylist()) == {"bicycle-surface"}
        assert cli("classify", *photo_paths, "--out", "out.parquet").status == 1
        assert cli("classify", *photo_paths, "--model", "photo-surface", "--out", "out.parquet").status == 0
        assert cli("classify", *photo_paths, "--model", "photo-dinov2", "--out", "out.parquet").status == 2
        report = json.loads(cli("inspect", "--json", photo_paths[0]).out)
        assert report["problem_codes"] == ["photos_extra_missing"]
