"""Draw the report's overview map as SVG paths, quantised so that the image resolution bounds their size."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from geoannot.analysis.repair_segments import MIN_CONFIRMING_RIDERS, RepairSegment
from geoannot.core.arrays import BoolArray, FloatArray, IntArray, expand_ranges
from geoannot.core.geodesy import METRES_PER_DEGREE, compute_distance_m
from geoannot.core.schemas import Result
from geoannot.publish.palette import IRI_COLOURS, UNMEASURED_COLOUR

WIDTH_PX, HEIGHT_PX = 1400, 860
MAX_RADIUS_M = 30_000
"""Sections farther than this from the median point are cropped, so that outliers do not set the scale."""
_MIN_WIDTH_M = 700
_PADDING_FACTOR = 1.08
_MAX_BACKGROUND_EDGES = 30_000
_BACKGROUND_MARGIN_PX = 200
_LABEL_OFFSET_PX = 46


@dataclass(frozen=True, kw_only=True)
class OverviewMap:
    """The elements of the SVG image.

    Attributes
    ----------
    background_path
        The path data of all streets in view, ridden or not.
    ridden_paths
        For each style of ridden street: the colour, whether several riders measured it, and the path data.
    markers
        For each repair segment in view: its rank, the x and y of its midpoint, and the x and y of its label.
    scale_bar_m, scale_bar_px
        The length of the scale bar on the ground and in the image.
    cropped_km
        The ridden length outside the image.
    """

    background_path: str
    ridden_paths: list[tuple[str, bool, str]]
    markers: list[tuple[int, ...]]
    stroke_width_px: float
    scale_bar_m: int
    scale_bar_px: int
    cropped_km: float
    width_px: int = WIDTH_PX
    height_px: int = HEIGHT_PX


def draw_overview_map(result: Result, segments: list[RepairSegment]) -> OverviewMap | None:
    """Draw the sections of `result` by IRI class, and number `segments`; None if there is no section."""
    network, sections = result.network, result.sections
    if not len(sections):
        return None
    lon_lat, offsets = network.get_coordinates(*network.get_section_spans(result.section_indices))
    median_lon = np.quantile(lon_lat[:, 0], 0.5, method="lower")
    is_included = (
        compute_distance_m(*lon_lat.T, *lon_lat[np.argmax(lon_lat[:, 0] == median_lon)]) < MAX_RADIUS_M
    )
    south_west, north_east = lon_lat[is_included].min(axis=0), lon_lat[is_included].max(axis=0)
    centre = (south_west + north_east) / 2
    metres_per_degree = METRES_PER_DEGREE * np.array([np.cos(np.radians(centre[1])), -1])
    size_px = np.array([WIDTH_PX, HEIGHT_PX])
    fitted_pixel_m = np.abs((north_east - south_west) * metres_per_degree / size_px).max()
    pixel_m = max(_PADDING_FACTOR * fitted_pixel_m, _MIN_WIDTH_M / WIDTH_PX)

    def project_points(coordinates: FloatArray) -> IntArray:
        return np.rint((coordinates - centre) * metres_per_degree / pixel_m + size_px / 2).astype(np.int64)

    def project_network_points(indices: IntArray) -> IntArray:
        return project_points(np.column_stack([network.lon[indices], network.lat[indices]]))

    points, point_section = project_points(lon_lat), np.repeat(np.arange(len(sections)), np.diff(offsets))
    class_index = pc.index_in(sections["iri_class"], pa.array(list(IRI_COLOURS))).fill_null(-1).to_numpy()
    point_class = class_index[point_section]
    point_is_confirmed = (sections["measuring_riders"].to_numpy() >= MIN_CONFIRMING_RIDERS)[point_section]
    ridden_paths = []
    for index, colour in enumerate([UNMEASURED_COLOUR, *IRI_COLOURS.values()], -1):
        for is_confirmed in (False, True):
            mask = (point_class == index) & (point_is_confirmed == is_confirmed)
            if path := _format_path_data(points[mask], point_section[mask]):
                ridden_paths.append((colour, is_confirmed, path))

    start_points = project_network_points(network.edge_points[result.street_indices])
    edges = result.street_indices[_is_in_view(start_points, _BACKGROUND_MARGIN_PX)]
    edges = np.sort(edges[np.argsort(-network.length_m[edges], kind="stable")[:_MAX_BACKGROUND_EDGES]])
    point_edge, edge_points = expand_ranges(network.edge_points[edges], np.diff(network.edge_points)[edges])

    midpoints = [
        shapely.line_interpolate_point(segment.geometry, 0.5, normalized=True) for segment in segments
    ]
    round_lengths_m = (digit * 10**power for power in range(6) for digit in (1, 2, 5))
    scale_bar_m = max(length_m for length_m in round_lengths_m if length_m < pixel_m * WIDTH_PX / 5)
    return OverviewMap(
        background_path=_format_path_data(project_network_points(edge_points), point_edge),
        ridden_paths=ridden_paths,
        markers=_position_markers(project_points(shapely.get_coordinates(midpoints))),
        stroke_width_px=round(float(np.clip(10 / pixel_m**0.5, 1.6, 9)), 1),
        scale_bar_m=scale_bar_m,
        scale_bar_px=round(scale_bar_m / pixel_m),
        cropped_km=sections["length_m"].to_numpy()[~_is_in_view(points[offsets[:-1]], 0)].sum() / 1000,
    )


def _is_in_view(points: IntArray, margin_px: int) -> BoolArray:
    return ((points >= -margin_px) & (points <= np.array([WIDTH_PX, HEIGHT_PX]) + margin_px)).all(axis=1)


def _format_path_data(points: IntArray, line_index: IntArray) -> str:
    """Format `points` as SVG path data, starting a subpath wherever `line_index` changes."""
    # Relative commands are shorter. Zero-length commands are omitted, including a move between joined lines.
    deltas = np.diff(points, axis=0, prepend=np.zeros((1, 2), np.int64))
    commands = np.where(np.diff(line_index, prepend=-1) != 0, "m", "l")
    is_required = deltas.any(axis=1) | (np.arange(len(deltas)) == 0)
    dx, dy = (pa.array(axis).cast(pa.string()) for axis in deltas[is_required].T)
    return "".join(pc.binary_join_element_wise(commands[is_required], dx, ",", dy, "").to_pylist())


def _position_markers(anchors: IntArray) -> list[tuple[int, ...]]:
    """Position a label beside each of `anchors` in view, greedily, in the direction of greatest clearance."""
    angles = np.radians(np.arange(-60, 300, 30))
    offsets = np.rint(_LABEL_OFFSET_PX * np.column_stack([np.cos(angles), np.sin(angles)])).astype(np.int64)
    occupied, markers = anchors, []
    for index in np.flatnonzero(_is_in_view(anchors, 0)):
        candidates = anchors[index] + offsets
        clearance = np.linalg.norm(candidates[:, None] - occupied, axis=2).min(axis=1)
        scores = clearance.clip(max=_LABEL_OFFSET_PX - 1) * _is_in_view(candidates, -_LABEL_OFFSET_PX // 2)
        label_position = candidates[np.argmax(scores)]
        occupied = np.vstack([occupied, label_position])
        markers.append((int(index) + 1, *anchors[index], *label_position))
    return markers
