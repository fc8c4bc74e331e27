"""The colours and class labels of the map, the report and the QGIS style.

The roughness ramp runs from blue through amber to dark red, which avoids the red-green axis. Grey is reserved
for missing values. A test enforces a minimum CIELAB distance between the colours of each scale under
simulated protanopia, deuteranopia and tritanopia.
"""

from collections.abc import Sequence
from itertools import pairwise

from geoannot.settings import IRI_CLASSES

CLASS_COLOURS = ("#1f5fb0", "#4db2e0", "#f0b323", "#d9541a", "#70092c")
"""The colours of five ordered classes, from best to worst."""
IRI_COLOURS = frozendict(zip(IRI_CLASSES, CLASS_COLOURS, strict=True))

UNRIDDEN_COLOUR = "#cfd2d4"
"""The colour of a street without published data."""
UNMEASURED_COLOUR = "#77797c"
"""The colour of a ridden street whose value is unknown."""

SURFACE_COLOURS = frozendict(
    asphalt="#1f5fb0",
    paving_stones="#b688ea",
    sett="#70092c",
    paved="#85d6fa",
    gravel="#f0b323",
    ground="#4b3c00",
    grass="#39ab74",
    unpaved="#d9541a",
)

RIDER_LIMITS = (1, 2, 4, 9)
"""The maximum rider count of each of the first four classes of `RIDER_COLOURS`."""
RIDER_COLOURS = ("#76db5e", "#1f9e78", "#2869c3", "#562583", "#22052b")

AGREEMENT_COLOURS = frozendict(agrees="#4db2e0", untagged="#f0b323", differs="#a10f45")
"""The colours of the tile attribute ``agreement``, which compares the measured surface with the OSM tag."""


def format_label(value: str) -> str:
    """Format the IRI class or OSM tag `value` for display.

    >>> format_label("very_poor")
    'Very poor'
    """
    return value.replace("_", " ").capitalize()


def format_range_labels(limits: Sequence[float]) -> list[str]:
    """Format the ranges below, between and above the ascending `limits`.

    >>> format_range_labels([2.5, 3.5])
    ['under 2.5', '2.5–3.5', 'over 3.5']
    """
    inner_labels = [f"{low:g}–{high:g}" for low, high in pairwise(limits)]
    return [f"under {limits[0]:g}", *inner_labels, f"over {limits[-1]:g}"]
