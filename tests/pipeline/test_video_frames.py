"""Frames of a GoPro video are evidence of the surface, and only their probabilities are retained."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from geoannot.errors import RideError
from geoannot.pipeline import ride_tasks, runner
from geoannot.pipeline.executors import InlineExecutor
from geoannot.pipeline.reading import ReadOptions, read_sources
from geoannot.readers.discovery import find_sources
from geoannot.readers.formats.gopro import video
from geoannot.surface.photos import abstention
from tests.readers import factories
from tests.readers.factories import START_S
from tests.readers.gopro_factories import encode_keyframes, encode_payloads, write_mp4

COLUMNS = factories.create_ride_columns(80, speed=factories.create_speed_profile(30))


def create_image(second):
    """Return an image whose upper half is white, and whose lower half encodes `second`."""
    image = np.full((540, 960, 3), 255, np.uint8)
    image[270:] = 3 * second
    return image


def read_frames(path, classify_photo):
    options = ReadOptions(
        extract_ride=lambda _: None, classify_photo=classify_photo, classifies_video_frames=True
    )
    ((_, result),) = read_sources(find_sources([path]), options)
    return result.photos


@pytest.mark.slow
@pytest.mark.parametrize(
    ("codec", "is_upside_down", "is_zipped"), [("h264", False, True), ("hevc", True, False)]
)
def test_upright_frames_are_located_every_five_seconds_of_riding(tmp_path, codec, is_upside_down, is_zipped):
    images = [np.rot90(create_image(second), 2 * is_upside_down).copy() for second in range(80)]
    payloads, path = encode_payloads(COLUMNS), tmp_path / "card"
    for name, seconds in [("GX010001.MP4", slice(20)), ("GX020001.MP4", slice(20, None))]:
        track = encode_keyframes(images[seconds], codec)
        write_mp4(path / name, payloads[seconds], video=track, is_upside_down=is_upside_down)
    if is_zipped:
        members = {file.name: file.read_bytes() for file in path.iterdir()}
        path = factories.write_file(tmp_path / "card.zip", factories.encode_zip(members))

    def measure_pixels(photo):
        assert photo.pixels.shape == (432, 768, 3)
        return np.array([photo.pixels[:200].mean(), photo.pixels[-200:].mean()])

    frames, fixes = read_frames(path, measure_pixels), factories.get_fix_columns(COLUMNS)
    seconds = np.array([frame.time_s for frame in frames]) - START_S
    np.testing.assert_allclose(seconds, [2, 7, 12, 17, 22, 27, 55, 60, 65, 70, 75], atol=0.01)
    np.testing.assert_allclose(
        [frame.probabilities for frame in frames], [[255, 3 * s] for s in seconds], atol=3
    )
    np.testing.assert_allclose(
        [frame.lat for frame in frames], fixes["lat"][seconds.round().astype(int)], rtol=0, atol=1e-6
    )


def test_decoding_stops_if_the_model_is_unavailable(tmp_path):
    def raise_download_error(_):
        raise RideError(*abstention.DOWNLOAD_FAILED)

    (frame,) = read_frames(write_mp4(tmp_path / "video", encode_payloads(COLUMNS)), raise_download_error)
    assert frame.problem == abstention.DOWNLOAD_FAILED


def test_real_video_gives_frames(shared):
    with (shared / "formats/gopro/max-heromode.mp4").open("rb") as stream:
        first, second = video.read_video_telemetry(stream).read_frames(np.array([-9.0, 2, 7, 99]))
    assert (first.time_s, second.time_s) == pytest.approx((2, 7), abs=0.5)
    assert first.pixels.shape == (435, 768, 3)
    assert first.pixels.std() > 20


@pytest.mark.slow
def test_run_uses_frames_only_with_the_extra_and_stores_none(campaign, monkeypatch):
    monkeypatch.setattr(runner, "open_executor", lambda **_: nullcontext(InlineExecutor()))
    path = campaign.files[0]
    table = pd.read_csv(path)
    for file in campaign.files:
        file.unlink()
    payloads = encode_payloads({name: table[name].to_numpy() for name in table})
    write_mp4(path.with_name("GX010001.MP4"), payloads, video=encode_keyframes([create_image(9)]))
    classified = []

    def classify_photo(photo):
        classified.append(photo.pixels)
        return np.array([0.01, 0.01, 0.95, 0.01, 0.01, 0.01])

    monkeypatch.setattr(ride_tasks, "PhotoClassifier", lambda *_: classify_photo)
    with monkeypatch.context() as patch:
        patch.setattr(abstention, "_EXTRA_MODULES", ("absent_module",))
        assert campaign.run(privacy_radius_m=0).rides_used == 1
    assert not classified
    sections = campaign.read_table("sections")

    monkeypatch.setattr(abstention, "_EXTRA_MODULES", ())
    summary = campaign.run(privacy_radius_m=0)
    assert len(payloads) / 8 < len(classified) <= len(payloads) / 5 + 1
    assert [status.file.rpartition("/")[2] for status in summary.verdicts] == ["GX010001.MP4"]
    assert not campaign.read_table("sections").equals(sections)
    pixel_row = classified[0][-1].tobytes()
    files = [file for root in (campaign.store, campaign.out) for file in root.rglob("*") if file.is_file()]
    assert not any(pixel_row in file.read_bytes() for file in files)
