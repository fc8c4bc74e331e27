"""The pages in Chromium at phone size with its cache on, behind nginx under a path prefix."""

from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest
import shapely
lazy from playwright.sync_api import expect

from geoannot.storage.database import CampaignDatabase
from geoannot.storage.store import Store
from tests.browser import browser  # noqa: F401
from tests.campaigns import read_published_files
from tests.server.sites import (
    create_export,
    create_gpx,
    create_route_gpx,
    read_documented_proxy_directives,
    start_proxy,
    start_server,
    wait_until,
)

pytestmark = pytest.mark.slow

PHONE_WIDTH_PX = 375
TIMEOUT_MS = 180_000


@pytest.fixture
def page(browser):  # noqa: F811
    """Open a phone's page. It has no request routing, which would turn the cache off."""
    viewport, errors = {"width": PHONE_WIDTH_PX, "height": 700}, []
    with browser.new_context(viewport=viewport, has_touch=True, reduced_motion="reduce") as context:
        context.set_default_timeout(TIMEOUT_MS)
        expect.set_options(timeout=TIMEOUT_MS)
        context.on("weberror", lambda error: errors.append(str(error.error)))
        yield context.new_page()
    assert not errors


@contextmanager
def start_documented_proxy(site):
    directives = read_documented_proxy_directives()
    with start_proxy(site.directory / "proxy", site.url, directives=directives) as url:
        yield url


def choose_files(page, files):
    page.set_input_files(
        "#picker", [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()]
    )


def verify_layout(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH_PX


def test_volunteer_sends_views_and_deletes_rides_across_a_restart(tmp_path, fleet_directory, page):
    ride = min(fleet_directory.glob("rides/*/*.csv")).read_bytes()
    page.on("dialog", lambda dialog: dialog.accept())
    with start_server(tmp_path) as site, start_documented_proxy(site) as url:
        assert page.goto(f"{url}v/dead/").status == 401
        expect(page.get_by_role("heading")).to_have_text("This link does not work")
        assert page.get_by_role("link").evaluate("link => link.href") == url
        verify_layout(page)

        page.goto(url + site.create_link("rider-01", consent=False)[1:-1])
        expect(page.get_by_text("Mount the phone")).to_be_visible()
        verify_layout(page)
        page.get_by_role("button", name="I agree").click()
        page.get_by_text("Choose files").wait_for()
        choose_files(page, {"ride &lt; #1.csv": ride, "<img src=x>.csv": b"", "export.zip": create_export()})
        page.get_by_text("2 of 3 stored, 1 not.").wait_for()
        expect(page.locator("#uploads li", has_text="<img")).to_contain_text("The file is empty.")
        expect(page.locator("#uploads li", has_text="export.zip")).to_contain_text(
            "1 ride stored, 3 not kept"
        )
        expect(page.locator("#rejected li")).to_have_count(3)

        row = page.locator("li", has_text="ride &lt; #1.csv")  # the only one, with the only status
        expect(row.locator(".status")).to_contain_text("km on the map")
        expect(page.locator("#files li", has_text="1.gpx").locator(".status")).to_have_text("Not used.")
        expect(page.locator("#files li", has_text="1.gpx")).to_contain_text("4 May 2026")
        expect(page.locator("#totals dd").first).to_have_text("1")
        assert page.locator("img").count() == 0
        verify_layout(page)
        with page.expect_popup() as popup:
            row.get_by_role("link", name="View ride").click()
        popup.value.locator("canvas").first.wait_for()
        verify_layout(popup.value)
        assert str(tmp_path) not in popup.value.content() + page.content()
        popup.value.close()

        page.context.set_offline(True)
        row.get_by_role("button", name="Delete").click()
        expect(row.get_by_role("alert")).to_have_text("The server cannot be reached.")
        site.process.kill()
        page.context.set_offline(False)  # the proxy now answers with its own error page
        choose_files(page, {"later.gpx": create_gpx(9)})
        expect(page.locator("#uploads li", has_text="later.gpx")).to_contain_text("Sending it again")
        expect(page.locator("#connection")).to_contain_text("The server cannot be reached.")
        verify_layout(page)

        with start_server(tmp_path, port=site.http.base_url.port):
            page.locator("#files li", has_text="later.gpx").wait_for()
            expect(page.locator("#connection")).to_be_empty()
            row.get_by_role("button", name="Delete").click()
            row.wait_for(state="detached")
            assert ride not in read_published_files(site.rides).values()


def test_operator_releases_early_and_marks_the_selected_street(tmp_path, fleet_directory, page):
    with (
        start_server(tmp_path, settings="privacy_radius_m = 50\nmin_riders = 2") as site,
        start_documented_proxy(site) as url,
    ):
        first, second = site.create_link("rider-01"), site.create_link("rider-02")
        for path in sorted(fleet_directory.glob("rides/*/*.csv"))[:2]:
            site.upload_file(first, path.name, path.read_bytes())
        site.upload_file(second, "far.gpx", create_gpx(1))
        site.upload_file(second, "empty.csv", b"")
        assert {file["state"] for file in site.wait_for_run(first)["files"]} == {"withheld"}

        page.goto(url + site.create_link("operator", operator=True)[1:])
        expect(page.locator("#run-state")).to_contain_text("Succeeded")
        expect(page.locator("#riders li", has_text="rider-01")).to_contain_text("2 rides")
        expect(page.locator("#failures li")).to_contain_text("rider-02: far.gpx")
        expect(page.locator("#rejected li")).to_contain_text("The file is empty.")
        verify_layout(page)

        # Click one street, pick another from the worst list, and mark it.
        frame = page.locator("#map").element_handle().content_frame()
        frame.wait_for_function("() => window.geoannotMap?.loaded()")
        worst = frame.evaluate("DATA.repairSegments[0]")
        edges = pq.read_table(site.store / "cache/private-map/edges.parquet").to_pandas()
        clicked = edges[~edges.edge_id.isin(worst["edge_ids"])].sort_values("length_m").iloc[-1]
        midpoint = shapely.line_interpolate_point(shapely.from_wkb(clicked.geometry), 0.5, normalized=True)
        position = frame.evaluate(
            """async (center) => {
                geoannotMap.jumpTo({ center, zoom: 17 });
                await geoannotMap.once("idle");
                return { ...geoannotMap.project(center) };
            }""",
            [midpoint.x, midpoint.y],
        )
        frame.locator("canvas").click(position=position)
        expect(page.locator("#street")).to_contain_text(clicked.edge_id)
        frame.get_by_role("button", name="More").click()
        frame.get_by_role("tab", name="Worst").click()
        frame.locator("#repair-segments button").first.click()
        page.get_by_role("button", name="sett").click()
        expect(page.locator("#marks li")).to_have_count(len(worst["edge_ids"]))
        overrides = CampaignDatabase(Store.open(site.store)).get_surface_overrides()
        assert overrides == dict.fromkeys(worst["edge_ids"], "sett")
        frame.wait_for_function("count => highlight.markers?.length === count", arg=len(overrides))
        verify_layout(page)

        # The first release needs no button. After it, one rider's ride waits, and the button warns.
        site.upload_file(second, "ride.gpx", create_route_gpx(fleet_directory, rider=1, day=1))
        assert site.wait_for_run(second)["files"][0]["state"] == "published"
        ride_count = site.get_manifest()["rides"]
        site.upload_file(second, "again.gpx", create_route_gpx(fleet_directory, rider=1, day=2))
        assert site.wait_for_run(second)["files"][0]["state"] == "waiting"
        page.reload()
        page.get_by_role("button", name="Release now").click()
        expect(page.locator("#release-warning")).to_contain_text("1, fewer than 2")
        verify_layout(page)
        assert site.get_manifest()["rides"] == ride_count
        page.get_by_role("button", name="Release anyway").click()
        wait_until(lambda: site.get_manifest()["rides"] == ride_count + 1)

        page.get_by_role("link", name="See the public map").click()
        page.wait_for_function("() => window.geoannotMap?.loaded()")
        assert page.url.startswith(f"{url}#")
