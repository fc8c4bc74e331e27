"""Test ``geoannot view``: its data, its file, and its page in Chromium."""

import json
import stat

import numpy as np
import pytest
from lxml import html
from playwright.sync_api import expect

from geoannot.errors import GeoannotError
from geoannot.operations import view
from geoannot.operations.view import render_ride_view
from geoannot.osm import DEMO_EXTRACT
from geoannot.publish import palette
from tests.browser import browser, page  # noqa: F401
from tests.readers import factories
from tests.readers.factories import create_ride_columns, encode_gpx, write_file, write_plain

# ruff: noqa: F811
MARKUP_NAME = "<img src=x onerror=alert(1)><!--<script>.csv"


def create_columns():
    """Return a ride of 1 km that is smooth, then rough from 400 m, without acceleration from 700 to 850 m."""
    columns = create_ride_columns(201, vibration_m_s2=lambda t: np.where(t < 80, 0.6, 5.0))
    columns["az"][3000:3003] += 30
    for axis in ("ax", "ay", "az"):
        columns[axis][14_000:17_000] = np.nan
    return columns


def read_page_data(page_html):
    return json.loads(html.fromstring(page_html).get_element_by_id("data").text)


@pytest.fixture(scope="module")
def ride_path(tmp_path_factory):
    return write_plain(tmp_path_factory.mktemp("secret-directory") / MARKUP_NAME, create_columns())


def test_page_has_the_entire_track_with_estimates_gaps_and_bumps(cli, tmp_path, ride_path):
    assert "1 ride, 1.0 km" in cli("view", ride_path).out
    path = tmp_path / "ride-view.html"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [child.name for child in tmp_path.iterdir()] == [path.name]
    data = read_page_data(path.read_text())
    [ride] = data["rides"]
    sections = ride["sections"]
    iri, low, high = (np.array(sections[name], float) for name in ("iri", "iriLow", "iriHigh"))
    assert sections["endM"] == pytest.approx(np.arange(50, 1001, 50), abs=2)
    assert np.flatnonzero(np.isnan(iri)).tolist() == [14, 15, 16]
    assert "acceleration" in data["missingReasons"][sections["missingReason"][15]]
    assert np.median(iri[9:14]) > 2 * np.median(iri[:7])
    assert np.nanmin(high / low) > 1.5
    assert [bump["alongM"] for bump in ride["bumps"]] == [pytest.approx(150, abs=3)]
    assert [index for index, surface in enumerate(sections["surface"]) if surface is None] == [14, 15, 16]
    assert any("gap" in problem for problem in ride["problems"])


def test_every_file_is_drawn_or_listed_without_its_directory(tmp_path):
    columns = create_ride_columns(200, rate_hz=25, speed=factories.create_speed_profile(30, 120))
    directory = tmp_path / "secret-directory"
    paths = [
        write_plain(directory / "motion.csv", factories.get_motion_columns(columns)),
        write_file(directory / "track.gpx", encode_gpx(columns)),
        write_file(directory / "copy" / "track.gpx", encode_gpx(columns)),
        write_file(directory / "broken.fit", b"not a ride"),
    ]
    page_html = render_ride_view(paths)
    [ride] = read_page_data(page_html)["rides"]
    assert ride["file"] == "motion.csv"
    assert all(ride["sections"]["iri"])
    assert len(html.fromstring(page_html).xpath("//*[@id='omitted-files']//li")) == 3
    assert "secret-directory" not in page_html
    assert "The file" not in render_ride_view(paths, format_problem=lambda problem: problem.code)
    with pytest.raises(GeoannotError, match=r"\nmotion\.csv: .* no GPS track"):
        render_ride_view(paths[:1])


@pytest.mark.parametrize(
    ("name", "mode", "options", "expected_reason"),
    [
        ("track.gpx", "bicycle", {}, "no usable acceleration"),
        ("drive.csv", "bicycle", {"speed": 28.0, "vibration_m_s2": 0.3}, "motor vehicle"),
        ("walk.csv", "walk", {"speed": 1.4}, "feet"),
        ("push.csv", "bicycle", {"speed": 1.2}, "too slow"),
    ],
)
def test_ride_without_roughness_gives_the_reason(cli, tmp_path, name, mode, options, expected_reason):
    columns = create_ride_columns(200, **options)
    write_file(tmp_path / name, encode_gpx(columns) if "gpx" in name else factories.encode_csv(columns))
    assert cli("view", name, "--mode", mode).status == 0
    data = read_page_data((tmp_path / "ride-view.html").read_text())
    sections = data["rides"][0]["sections"]
    assert set(sections["iri"]) == {None}
    assert all(expected_reason in data["missingReasons"][index] for index in sections["missingReason"])


def test_rides_beyond_the_limit_are_listed_and_the_newest_are_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(view, "MAX_DRAWN_KM", 0.7)
    for day in range(3):
        columns = create_ride_columns(speed=5 + 0.2 * day)
        write_file(tmp_path / f"{day}.gpx", encode_gpx(columns | {"time": columns["time"] + 86_400 * day}))
    page_html = render_ride_view([tmp_path])
    assert [ride["file"] for ride in read_page_data(page_html)["rides"]] == ["2.gpx", "1.gpx"]
    assert "<b>0.gpx</b> The page is limited" in page_html


def test_output_replaces_only_an_earlier_view_outside_public_directories(cli, tmp_path, ride_path):
    write_file(tmp_path / "site" / "manifest.json", b'{"geoannot_version": "0.1.0"}')
    write_file(tmp_path / "notes.html", b"mine")
    (tmp_path / "link").symlink_to("site")
    (tmp_path / "directory.html").mkdir()
    for out in ("site/a/v.html", "link/v.html", "output/v.html", "notes.html", "directory.html", "v.txt"):
        assert cli("view", ride_path, "--out", out).status == 2, out
    assert (tmp_path / "notes.html").read_text() == "mine"
    assert not list(tmp_path.rglob("v.*"))
    assert cli("view", ride_path, "--out", "v.html").status == 0
    (tmp_path / "v.html").chmod(0o644)
    assert cli("view", ride_path, "--out", "v.html").status == 0
    assert stat.S_IMODE((tmp_path / "v.html").stat().st_mode) == 0o600


@pytest.mark.slow
def test_extract_adds_streets_and_names_and_simulated_rides_are_labelled(fleet_directory, ride_path):
    page_html = render_ride_view([fleet_directory / "rides" / "rider-01"], extract=DEMO_EXTRACT)
    data = read_page_data(page_html)
    names = {*ride["sections"]["name"] for ride in data["rides"]} - {None}
    assert len(names) > 1
    assert names <= {name for name, *_ in data["streets"]}
    assert "OpenStreetMap contributors" in page_html
    assert "Simulated." in page_html
    assert "no street near this track" in render_ride_view([ride_path], extract=DEMO_EXTRACT)


@pytest.mark.slow
def test_page_links_its_chart_map_and_bumps_on_a_phone_without_requests(page, tmp_path, ride_path):
    def count_map_pixels(colour):
        script = """async (colour) => {
            await new Promise(requestAnimationFrame);
            const canvas = document.getElementById("map");
            const { buffer } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
            const expected = new Uint32Array(Uint8Array.fromHex(colour.slice(1) + "ff").buffer)[0];
            return new Uint32Array(buffer).filter((pixel) => pixel === expected).length;
        }"""
        return page.evaluate(script, colour)

    path = write_file(tmp_path / "view.html", render_ride_view([ride_path]).encode())
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(path.as_uri())
    expect(page.locator("#private-warning")).to_be_in_viewport()
    expect(page.locator("#ride-details")).to_contain_text(MARKUP_NAME)
    expect(page.locator("#legend li", has_text="No data")).to_contain_text("150 m")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert sum(map(count_map_pixels, palette.CLASS_COLOURS)) > 300
    assert count_map_pixels(palette.UNMEASURED_COLOUR) > 10

    page.locator("#chart").click(position={"x": 56 + 0.775 * 305, "y": 80})
    expect(page.locator("#readout")).to_contain_text("No data")
    map_box = page.locator("#map").bounding_box()
    page.locator("#map").click(position={"x": map_box["width"] / 2, "y": map_box["height"] / 2 + 20})
    expect(page.locator("#readout")).to_contain_text("at 500 m")
    page.locator("#bumps button").click()
    start_m, end_m = page.evaluate("chart.rangeM")
    assert start_m < 150 < end_m < 400
    page.get_by_role("button", name="Surface").click()
    expect(page.locator("#legend-title")).to_have_text("Surface")
    assert (requests, errors) == ([path.as_uri()], [])
