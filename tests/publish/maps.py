"""A small web map for the browser tests."""

from dataclasses import replace

from geoannot.publish.web_map import write_web_map
from tests.ascii_maps import AsciiMap
from tests.publish.factories import COVERAGE_ONLY, create_result

MARKUP_NAME = '</script><img src=x onerror="throw 1"> & Söhne'
STREET_MAP = AsciiMap(
    """
    A---B---C

    D---E---F

    G---H---I
    """,
    {
        "AB": {"name": "Mill Lane", "surface": "asphalt"},
        "BC": {"name": "Große Straße", "surface": "asphalt"},
        "DE": {"name": MARKUP_NAME},
        "EF": {"name": "Slow Street"},
        "GH": {"name": "Émile Avenue"},
        "HI": {"name": "Patchy Road"},
    },
    cell_m=50,
)
WAYS = {
    1: {"iri_m_per_km": 2.0, "vibration_m_s2": 0.5},
    2: {"iri_m_per_km": 14.0, "vibration_m_s2": 12.0, "surface": "sett", "riders": 12, "passes": 31}
    | {"iri_forward_m_per_km": 16.5, "iri_backward_m_per_km": 11.5},
    3: {"iri_m_per_km": 7.0, "interval_factor": 1.6, "riders": 1, "measuring_riders": 1},
    4: COVERAGE_ONLY,
    6: {"iri_m_per_km": [2.0, 2.0, 4.5, 2.0]},
}


def write_test_map(directory, ways=WAYS, *, scale="simulation", **settings):
    result = create_result(STREET_MAP.network, ways, **settings)
    manifest = {"riders": 12, "rides": 40, "km_measured": 0.8, "roughness": {"scale": scale}}
    write_web_map(replace(result, manifest=manifest), directory)
    return directory


def wait_until_idle(page):
    page.wait_for_function("window.geoannotMap !== undefined")
    page.evaluate("async () => { geoannotMap.triggerRepaint(); await geoannotMap.once('idle'); }")
