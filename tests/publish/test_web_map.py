"""Test the map in Chromium, served by the project's static server under a nested path."""

import io
import socket
import threading

import numpy as np
import pytest
import uvicorn
from PIL import Image, ImageColor
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from geoannot.publish import palette, web_map
from geoannot.server.static import create_public_route
from tests.browser import browser, page  # noqa: F401
from tests.publish.maps import MARKUP_NAME, STREET_MAP, wait_until_idle, write_test_map

# ruff: noqa: F811
IRI, SURFACE, AGREEMENT = palette.IRI_COLOURS, palette.SURFACE_COLOURS, palette.AGREEMENT_COLOURS


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return write_test_map(tmp_path_factory.mktemp("web_map"), title=MARKUP_NAME, simulated=True)


@pytest.fixture(scope="module")
def url(directory):
    application = Starlette(routes=[Mount("/city/my maps", routes=[create_public_route(directory)])])
    server = uvicorn.Server(uvicorn.Config(application, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/city/my%20maps/"
        server.should_exit = True
        thread.join()


def open_map(page, url, zoom, fragment_suffix=""):
    lon, lat = STREET_MAP.convert_to_lon_lat(200, -100)
    page.goto(f"{url}#map={zoom}/{lat}/{lon}{fragment_suffix}")
    wait_until_idle(page)


def get_screen_position(page, way, fraction=0.5):
    """Return the screen position of the point at `fraction` of `way`."""
    start, stop = (np.array(STREET_MAP.positions_m[node]) for node in way)
    return page.evaluate(
        """(lngLat) => {
            const point = geoannotMap.project(lngLat);
            const box = geoannotMap.getCanvas().getBoundingClientRect();
            return [point.x + box.x, point.y + box.y];
        }""",
        list(STREET_MAP.convert_to_lon_lat(*(start + fraction * (stop - start)))),
    )


def assert_colours(page, expected_colours):
    """Assert that a similar colour is rendered within a few pixels of each key of `expected_colours`."""
    wait_until_idle(page)
    screen = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    for location, colour in expected_colours.items():
        x, y = map(
            round,
            get_screen_position(page, *location)
            if isinstance(location, tuple)
            else get_screen_position(page, location),
        )
        colour_error = (
            np.abs(screen[y - 3 : y + 4, x - 4 : x + 5] - ImageColor.getrgb(colour)).max(axis=2).min()
        )
        assert colour_error < 12, (location, colour)


@pytest.mark.slow
def test_each_colouring_renders_its_class_colours(page, url):
    open_map(page, url, 16)
    greys = {"EF": palette.UNMEASURED_COLOUR, "GH": palette.UNRIDDEN_COLOUR}
    sections = {("HI", 0.3): IRI["very_good"], ("HI", 0.62): IRI["fair"]}
    assert_colours(
        page, {"AB": IRI["very_good"], "BC": IRI["very_poor"], "DE": IRI["poor"], **greys, **sections}
    )
    dashed = page.evaluate(
        "geoannotMap.queryRenderedFeatures({layers: ['edges-unsure']}).map(f => f.properties.name)"
    )
    assert set(dashed) == {MARKUP_NAME}
    expect(page.locator("#classes li", has_text="Very poor")).to_contain_text("200 m")
    expect(page.locator("#attribution")).to_contain_text("© OpenStreetMap contributors")

    for name, expected_colours in {
        "Vibration": {"AB": palette.CLASS_COLOURS[0], "BC": palette.CLASS_COLOURS[4], **greys},
        "Surface": {"AB": SURFACE["asphalt"], "BC": SURFACE["sett"], **greys},
        "Riders": {"DE": palette.RIDER_COLOURS[0], "BC": palette.RIDER_COLOURS[4]},
        "OSM": {"AB": AGREEMENT["agrees"], "BC": AGREEMENT["differs"], "DE": AGREEMENT["untagged"]},
    }.items():
        page.locator("#colourings").get_by_text(name).click()
        assert_colours(page, expected_colours)


@pytest.mark.slow
def test_filters_apply_to_merged_lines_and_persist_in_the_url(page, url):
    def get_rendered_classes():
        wait_until_idle(page)
        layers = ["edges-overview"]
        return set(
            page.evaluate(
                "layers => geoannotMap.queryRenderedFeatures({layers}).map(f => f.properties.iri_class)",
                layers,
            )
        )

    open_map(page, url, 11)
    assert get_rendered_classes() == {"very_good", "fair", "poor", "very_poor", None}
    page.get_by_label("2+").check()
    assert get_rendered_classes() == {"very_good", "fair", "very_poor", None}
    page.get_by_label("Asphalt").check()
    page.get_by_label("Fair").check()
    page.get_by_label("Very poor").check()
    page.locator("#colourings").get_by_text("Surface").click()
    assert "#map=11/" in page.url
    page.reload()
    assert get_rendered_classes() == {"fair"}
    expect(page.locator("#filtered-length")).to_have_text("50 m of 1.0 km")
    expect(page.locator("#colourings [aria-pressed=true]")).to_have_text("Surface")
    page.get_by_text("Clear", exact=True).click()
    assert len(get_rendered_classes()) == 5


@pytest.mark.slow
def test_click_at_low_zoom_opens_the_card_and_dispatches_the_select_event(page, url):
    open_map(page, url, 13)
    page.evaluate(
        "document.addEventListener('geoannot:select', (event) => (window.selectedEdge = event.detail))"
    )
    page.mouse.click(*get_screen_position(page, "BC"))
    card = page.locator("#card")
    for text in (
        "Große Straße",
        "14.0",
        "Vibration12.00 m/s²",
        "11.7 to 16.8",
        "12 riders, 31 passes",
        "IRI heading east16.5 m/km",
        "IRI heading west11.5 m/km",
        "June 2025",
        "Sett, 98%",
        "disagrees",
    ):
        expect(card).to_contain_text(text, timeout=30_000)
    expect(card.get_by_role("link")).to_have_attribute("href", "https://www.openstreetmap.org/way/2")
    assert page.evaluate("selectedEdge.edge_id") == f"w2n{ord('B')}"

    page.reload()
    wait_until_idle(page)
    expect(card).to_contain_text("Große Straße")
    page.mouse.click(*get_screen_position(page, "HI", 0.62))
    expect(card).to_contain_text("50 m section of 200 m")
    expect(card).to_contain_text("Fair")
    page.keyboard.press("Escape")
    expect(card).to_be_hidden()
    page.mouse.click(*get_screen_position(page, "EF"))
    expect(card).to_contain_text("not measured")


@pytest.mark.slow
def test_search_and_segment_list_zoom_to_a_street_and_escape_names(page, url):
    def is_in_view(way):
        wait_until_idle(page)
        return page.evaluate("geoannotMap.getZoom()") > 15 and 372 < get_screen_position(page, way)[0] < 1000

    open_map(page, url, 9, "&colour=constructor&class=x&riders=%&edge=gone")
    expect(page.locator("h1")).to_have_text(MARKUP_NAME)
    for query, name in (("grosse STR", "Große Straße"), ("sohne", MARKUP_NAME), ("emile", "Émile Avenue")):
        page.fill("#query", query)
        expect(page.locator("#matches span")).to_have_text([name])
    page.keyboard.press("Enter")
    assert is_in_view("GH")

    page.get_by_role("tab", name="Worst stretches").click()
    expect(page.locator("#repair-segments .segment-details b").first).to_have_text("Große Straße")
    wait_until_idle(page)
    assert page.evaluate("geoannotMap.hasImage('pin')")
    page.locator("#repair-segments button").nth(1).click()
    expect(page.locator("#card h2")).to_have_text(MARKUP_NAME)
    assert is_in_view("DE")
    assert page.locator("img").count() == 0


def record_selections(page):
    page.evaluate(
        "document.addEventListener('geoannot:select', (event) => (window.selection = event.detail))"
    )


def wait_for_selection(page, source, edge_ids):
    page.wait_for_function(
        "([source, ids]) => window.selection?.source === source && `${selection.edge_ids}` === `${ids}`",
        arg=[source, edge_ids],
        timeout=20_000,
    )


@pytest.mark.slow
def test_every_selection_and_deselection_dispatches_its_edge_ids(page, url):
    open_map(page, url, 16)
    record_selections(page)
    page.mouse.click(*get_screen_position(page, "AB"))
    wait_for_selection(page, "map", [f"w1n{ord('A')}"])
    page.get_by_role("tab", name="Worst stretches").click()
    page.locator("#repair-segments button").first.click()
    wait_for_selection(page, "list", [f"w2n{ord('B')}"])
    assert page.evaluate("selection.name") == "Große Straße"
    page.get_by_label("Close").click()
    wait_for_selection(page, None, [])
    assert page.evaluate("selection.edge_id") is None
    for query, edge_ids in (("patchy", [f"w6n{ord('H')}"]), ("emile", [])):
        page.fill("#query", query)
        page.keyboard.press("Enter")
        wait_for_selection(page, "search", edge_ids)
    page.keyboard.press("Escape")
    wait_for_selection(page, None, [])


@pytest.mark.slow
def test_embedding_page_sets_markers_and_flies_to_an_edge(page, url):
    edge_id = f"w6n{ord('H')}"
    open_map(page, url, 10)
    record_selections(page)
    markers = [{"edge_id": edge_id, "label": MARKUP_NAME}, {"edge_id": "w9n9", "label": "absent"}]
    assert page.evaluate("markers => geoannot.setMarkers(markers)", markers) == [edge_id]
    assert not page.evaluate("geoannot.flyToEdge('w9n9')")
    assert page.evaluate("id => geoannot.flyToEdge(id)", edge_id)
    wait_for_selection(page, "script", [edge_id])
    expect(page.locator("#card h2")).to_have_text("Patchy Road")
    wait_until_idle(page)
    query = "([id, key]) => geoannotMap.queryRenderedFeatures({layers: [id]}).map(f => f.properties[key])"
    assert set(page.evaluate(query, ["marked-edges", "edge_id"])) == {edge_id}
    assert page.evaluate(query, ["marker-dots", "label"]) == [MARKUP_NAME]


@pytest.mark.slow
def test_map_fills_over_half_of_a_phone_screen(page, url):
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(url)
    assert_colours(page, {"AB": IRI["very_good"], "BC": IRI["very_poor"]})
    assert page.locator("#map").bounding_box()["height"] > 667 / 2
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    for selector in ("#simulated-warning", "#classes", "#attribution", "#scale-note", "#threshold-note"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    page.mouse.click(*get_screen_position(page, "HI"))
    expect(page.locator("#card")).to_contain_text("Patchy Road")
    assert get_screen_position(page, "HI")[1] < page.locator("#card").bounding_box()["y"]
    page.click("#expand")
    page.get_by_role("tab", name="Data").click()
    expect(page.get_by_role("link", name="GeoPackage")).to_be_visible()


@pytest.mark.slow
def test_map_renders_without_range_requests(page, url, directory):
    page.route("**/edges.pmtiles", lambda route: route.fulfill(path=directory / "edges.pmtiles"))
    open_map(page, url, 16)
    assert_colours(page, {"BC": IRI["very_poor"]})


@pytest.mark.slow
def test_missing_archive_is_reported(page, url):
    page.route("**/edges.pmtiles", lambda route: route.fulfill(status=404))
    page.goto(url)
    expect(page.locator("#notice")).to_contain_text("404 for edges.pmtiles")


@pytest.mark.parametrize("embedded", [True, False])
@pytest.mark.slow
def test_map_renders_from_a_file_url(page, tmp_path, monkeypatch, embedded):
    if not embedded:
        monkeypatch.setattr(web_map, "MAX_EMBEDDED_BYTES", 0)
    page.goto((write_test_map(tmp_path) / "index.html").as_uri())
    if not embedded:
        page.get_by_label("Pick edges.pmtiles").set_input_files(tmp_path / "edges.pmtiles")
    assert_colours(page, {"BC": IRI["very_poor"]})


@pytest.mark.slow
def test_empty_result_shows_a_notice(page, tmp_path):
    page.goto((write_test_map(tmp_path, {}) / "index.html").as_uri())
    wait_until_idle(page)
    expect(page.locator("#notice")).to_contain_text("at least 3 different people")


def test_page_states_what_is_simulated(tmp_path, directory):
    simulated = (directory / "index.html").read_text()
    assert "Simulated riders" in simulated
    assert "scale comes from simulation" in simulated
    real = (write_test_map(tmp_path, scale="reference") / "index.html").read_text()
    assert "imulat" not in real
    assert "fitted to a reference survey" in real


def test_output_is_deterministic(tmp_path, directory):
    def read_files(root):
        return {path.relative_to(root): path.read_bytes() for path in root.rglob("*.*")}

    assert read_files(write_test_map(tmp_path, title=MARKUP_NAME, simulated=True)) == read_files(directory)
