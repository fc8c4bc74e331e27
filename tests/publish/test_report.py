import re
from dataclasses import replace

import pytest
from lxml import html

from geoannot.core.network import Network
from geoannot.core.schemas import CREDIT, LICENCE
from geoannot.publish.report import write_report
from geoannot.publish.report.overview_map import draw_overview_map
from tests.ascii_maps import AsciiMap
from tests.browser import browser, page  # noqa: F401
from tests.publish.factories import COVERAGE_ONLY, create_result

MARKUP_NAME = "<script>throw 1</script>\"'{{7*7}}"
NAMES = ["Ash", "Birch", "Cedar", "Damson", "Elm", "Fir", "Gorse", "Hazel", MARKUP_NAME]
# Nine parallel streets of 500 m.
STREET_MAP = AsciiMap(
    "\n".join(f"{letter}-{letter.lower()}" for letter in "ABCDEFGHI"),
    {letter + letter.lower(): {"name": name} for letter, name in zip("ABCDEFGHI", NAMES, strict=True)},
    cell_m=250,
    row_m=60,
)
WAYS = {
    1: {"iri_m_per_km": 2},
    2: {"iri_m_per_km": 15, "surface": "sett"},
    3: {"iri_m_per_km": 8},
    4: {"iri_m_per_km": 20, "measuring_riders": 1},
    5: {"iri_m_per_km": 25, "surface": "gravel"},
    6: {"iri_m_per_km": 6.5},
    7: COVERAGE_ONLY,
    9: {"iri_m_per_km": 7},
}


def render_report(result, directory):
    write_report(result, directory)
    return html.parse(directory / "report.html").getroot()


def get_text(element):
    return " ".join(element.text_content().split())


def get_table_rows(report, table):
    return [[get_text(cell) for cell in row] for row in report.xpath(f"//table[@id='{table}']/tbody/tr")]


def get_street_names(report, table):
    return report.xpath(f"//table[@id='{table}']/tbody//a/text()")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("report")


@pytest.fixture(scope="module")
def report(directory):
    network = replace(STREET_MAP.network, extract_date="2025-03-04")
    return render_report(create_result(network, WAYS, title=MARKUP_NAME, simulated=True), directory)


def test_report_lists_five_streets_with_their_certainty(report):
    assert get_street_names(report, "priority") == ["Birch", "Cedar", MARKUP_NAME, "Fir", "Damson"]
    assert get_table_rows(report, "priority")[0][2:] == [
        "500 m",
        "Sett",
        "15.012.5–18.0",
        "",
        "3",
        "Clearly very poor",
    ]
    assert get_table_rows(report, "priority")[4][-1] == "One rider only"
    for sentence in (
        "The five streets to repave first",
        "Two are poor or worse even at the low end",
        "One rests on a single rider",
        "The scale is specified.",
        "If sett and cobbles are to stay, that leaves Cedar (8.0)",
    ):
        assert sentence in get_text(report)
    assert get_street_names(report, "unpaved") == ["Elm"]


def test_length_totals_are_consistent(report):
    totals = [get_text(report.get_element_by_id(name)) for name in ("measured", "poor", "unmeasured")]
    assert totals == ["3.50 km", "3.00 km", "1.00 km"]
    assert [row[2] for row in get_table_rows(report, "classes")] == ["0.50", "0", "0", "1.50", "1.50"]
    surfaces = {row[0]: row[2] for row in get_table_rows(report, "surfaces")}
    assert surfaces == {"Asphalt": "2.50", "Sett": "0.50", "Gravel": "0.50", "Unknown": "0.50"}


def test_report_lists_uncertain_segments_and_unmeasured_streets(report):
    assert get_street_names(report, "uncertain") == ["Damson", MARKUP_NAME, "Fir"]
    assert sorted(report.xpath("//ul[@id='unmeasured-streets']//a/text()")) == ["Gorse", "Hazel"]


def test_report_has_attribution_and_warning_and_escapes_names(report):
    assert all(text in get_text(report) for text in (CREDIT, LICENCE, "2025-03-04", "riders are simulated"))
    assert (report.findtext(".//h1"), report.xpath("//script")) == (MARKUP_NAME, [])


def test_single_rider_segments_are_not_recommended_for_repaving(tmp_path):
    single_rider = {"iri_m_per_km": 12, "measuring_riders": 1}
    text = get_text(
        render_report(create_result(STREET_MAP.network, {1: single_rider, 2: single_rider}), tmp_path).body
    )
    assert all(part in text for part in ("The roughest two", "Each rests on a single rider", " 0 km clearly"))


def test_smooth_streets_are_not_recommended_for_repaving(tmp_path):
    text = get_text(render_report(create_result(STREET_MAP.network, {1: {}, 2: {}}), tmp_path).body)
    assert "The roughest two streets No paved stretch is poor" in text
    assert "simulated" not in text.lower()


@pytest.mark.parametrize(
    ("network", "ways", "expected"),
    [
        (Network.empty(), {}, "at least 3 different people"),
        (STREET_MAP.network, {}, "away from where they start"),
        (STREET_MAP.network, {1: COVERAGE_ONLY}, "none recorded vibration"),
        (STREET_MAP.network, {1: {"riders": [1] + [0] * 9}}, "No street can be ranked"),
    ],
)
def test_report_explains_missing_data(tmp_path, network, ways, expected):
    report = render_report(create_result(network, ways), tmp_path)
    assert expected in get_text(report)
    assert not re.search(r"\b(nan|inf|None)\b", html.tostring(report, encoding=str))


def test_distant_ride_does_not_set_the_overview_scale():
    street_map = AsciiMap("A--B", ["AB", "CD"], cell_m=100)
    street_map.positions_m |= {"C": (500_000, 0), "D": (500_100, 0)}
    overview = draw_overview_map(create_result(street_map.network, {1: {}, 2: {}}), [])
    assert (overview.scale_bar_m, overview.cropped_km) == (100, pytest.approx(0.1, 0.01))


@pytest.mark.slow
@pytest.mark.usefixtures("report")
def test_report_fits_a_phone_and_its_cover_fits_one_printed_page(page, directory):  # noqa: F811
    page.set_viewport_size({"width": 360, "height": 700})
    page.set_content((directory / "report.html").read_text())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.evaluate("document.body.replaceChildren(document.querySelector('.cover'))")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1
