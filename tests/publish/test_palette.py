from itertools import combinations

import numpy as np
import pytest

from geoannot.core.osm_tags import PUBLISHED_SURFACES, SURFACES
from geoannot.publish import palette

# Machado, Oliveira and Fernandes 2009, at full severity, on linear RGB.
VISION_MATRICES = {
    "normal": np.eye(3),
    "protan": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deutan": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritan": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}
RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
GREYS = [palette.UNRIDDEN_COLOUR, palette.UNMEASURED_COLOUR]
SCALES = {
    "iri": [*palette.IRI_COLOURS.values(), *GREYS],
    "surface": [*palette.SURFACE_COLOURS.values(), *GREYS],
    "riders": [*palette.RIDER_COLOURS, palette.UNRIDDEN_COLOUR],
    "agreement": [*palette.AGREEMENT_COLOURS.values(), *GREYS],
}


def convert_to_cielab(colour, vision):
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    relative = RGB_TO_XYZ @ (VISION_MATRICES[vision] @ linear).clip(0, 1) / RGB_TO_XYZ.sum(axis=1)
    x, y, z = np.where(relative > 0.008856, np.cbrt(relative), 7.787 * relative + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISION_MATRICES)
@pytest.mark.parametrize("scale", SCALES)
def test_classes_are_distinguishable_under_colour_vision_deficiency(scale, vision):
    distances = {
        (a, b): np.linalg.norm(convert_to_cielab(a, vision) - convert_to_cielab(b, vision))
        for a, b in combinations(SCALES[scale], 2)
    }
    assert {pair: round(distance) for pair, distance in distances.items() if distance < 20} == {}


def test_every_published_surface_has_a_colour():
    assert tuple(palette.SURFACE_COLOURS) == PUBLISHED_SURFACES
    assert set(PUBLISHED_SURFACES) == {*SURFACES, "paved", "unpaved"}
