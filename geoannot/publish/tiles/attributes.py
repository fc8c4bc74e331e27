"""Dictionary-encoded feature attributes: values for the detailed zoom levels, and classes for all levels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.osm_tags import FAMILY_OF, are_surfaces_incompatible
from geoannot.core.schemas import COLUMNS, SHARED_COLUMNS
from geoannot.publish.palette import RIDER_LIMITS
from geoannot.settings import IRI_CLASSES, Settings

MIN_SURFACE_CONFIDENCE = 0.7
"""A surface with a lower confidence is drawn as uncertain."""
MAX_IRI_INTERVAL_RATIO = 2.5
"""An IRI with a greater ``iri_high / iri_low``, or from a single rider, is drawn as uncertain."""
RIDER_CLASS_MINIMA = (1, *(limit + 1 for limit in RIDER_LIMITS))
CLASS_INPUT_COLUMNS = (
    *("iri_m_per_km", "iri_low", "iri_high", "iri_class", "riders", "measuring_riders"),
    *("surface", "surface_confidence", "osm_surface"),
    *(column.name for column in SHARED_COLUMNS if column.scale),
)
"""The columns that `compute_class_attributes` reads."""
_AGREEMENT_VALUES = ("agrees", "untagged", "differs")


class Attribute(NamedTuple):
    """A column in which feature ``i`` has the value ``values[codes[i]]``, or none if its code is -1."""

    codes: IntArray
    values: Sequence[Any]


type Attributes = dict[str, Attribute]


def encode_dictionary(column: pa.Array | pa.ChunkedArray) -> Attribute:
    """Encode a string or integer `column`."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    encoded = array.dictionary_encode()
    return Attribute(
        encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary.to_pylist()
    )


def encode_mask(mask: BoolArray) -> Attribute:
    """Encode `mask` as an attribute that is either true or absent."""
    return Attribute(mask.astype(np.int64) - 1, [True])


def encode_values(table: pa.Table, names: Sequence[str]) -> Attributes:
    """Encode those columns of `table` that are in `names`, rounding each to its display precision."""
    attributes = {}
    for name in (name for name in names if name in table.column_names):
        if pa.types.is_floating(table[name].type):
            numbers = _convert_to_floats(table[name]).round(COLUMNS[name].display_decimals)
            distinct, codes = np.unique(numbers, return_inverse=True)
            attributes[name] = Attribute(np.where(np.isfinite(distinct)[codes], codes, -1), distinct.tolist())
        else:
            attributes[name] = encode_dictionary(table[name])
    return attributes


def compute_class_attributes(table: pa.Table, settings: Settings) -> Attributes:
    """Compute the attributes by which the map colours or filters the rows of `table`.

    Lines are merged only if all of these attributes are equal.
    """
    iri, iri_low, iri_high, confidence, rider_count, measuring_rider_count = (
        _convert_to_floats(table[name])
        for name in (
            "iri_m_per_km",
            "iri_low",
            "iri_high",
            "surface_confidence",
            "riders",
            "measuring_riders",
        )
    )
    has_single_rider = np.fmin(rider_count, measuring_rider_count) == 1
    has_wide_interval = iri_high > MAX_IRI_INTERVAL_RATIO * iri_low
    surface = encode_dictionary(table["surface"])
    column_classes = {
        scale.attribute: Attribute(
            _bin_values(_convert_to_floats(table[column.name]), scale.get_limits(settings)),
            range(len(scale.class_labels)),
        )
        for column in SHARED_COLUMNS
        if (scale := column.scale)
    }
    return {
        "iri_class": _encode_iri_class(table["iri_class"], iri, settings.iri_class_limits_m_per_km),
        "iri_unsure": encode_mask(np.isfinite(iri) & (has_single_rider | has_wide_interval)),
        **column_classes,
        "surface": surface,
        "surface_unsure": encode_mask((confidence < MIN_SURFACE_CONFIDENCE) & (surface.codes >= 0)),
        "agreement": _compare_surfaces(surface, encode_dictionary(table["osm_surface"])),
        "riders_from": Attribute(_bin_values(rider_count, RIDER_LIMITS), RIDER_CLASS_MINIMA),
    }


def group_features(attributes: Attributes) -> tuple[IntArray, Attributes]:
    """Group features with equal `attributes`; return each feature's group and each group's attributes.

    The groups are sorted by the code of the first attribute.
    """
    keys = np.zeros(1, np.int64)
    for codes, values in attributes.values():
        if int(keys.max(initial=0)) * (len(values) + 1) >= 2**62:  # renumber before the key overflows
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * (len(values) + 1) + codes + 1
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    return groups, take_attributes(attributes, first_rows)


def take_attributes(attributes: Attributes, rows: IntArray) -> Attributes:
    """Return the `attributes` of the features at `rows`."""
    return {name: Attribute(codes[rows], values) for name, (codes, values) in attributes.items()}


def _convert_to_floats(column: pa.ChunkedArray) -> FloatArray:
    """Convert `column` to floats, with NaN for null."""
    return column.cast(pa.float64(), safe=False).to_numpy()


def _bin_values(values: FloatArray, upper_limits: Sequence[float]) -> IntArray:
    """Return the bin of each of `values` given the inclusive `upper_limits`, or -1 for NaN."""
    return np.where(np.isnan(values), -1, np.searchsorted(upper_limits, values))


def _encode_iri_class(column: pa.ChunkedArray, iri: FloatArray, limits: Sequence[float]) -> Attribute:
    """Encode the classes in `column` or, if it is all null, the classes of `iri` under `limits`.

    The codes ascend with roughness, so that the roughest class is drawn last.
    """
    codes, classes = encode_dictionary(column)
    if not classes:
        return Attribute(_bin_values(iri, limits), IRI_CLASSES)
    is_measured = (codes >= 0) & np.isfinite(iri)
    max_iri = np.full(len(classes), -np.inf)
    np.maximum.at(max_iri, codes[is_measured], iri[is_measured])
    order = np.argsort(max_iri, kind="stable")
    return Attribute(np.append(np.argsort(order), -1)[codes], [classes[index] for index in order])


def _compare_surfaces(measured: Attribute, tagged: Attribute) -> Attribute:
    """Compute ``agreement``, which is absent if `measured` is absent or `tagged` is not in `FAMILY_OF`."""

    def compare_values(surface: str | None, tag: str | None) -> int:
        if surface is None or (tag is not None and tag not in FAMILY_OF):
            return -1
        if tag is None:
            return _AGREEMENT_VALUES.index("untagged")
        return _AGREEMENT_VALUES.index("differs" if are_surfaces_incompatible(tag, surface) else "agrees")

    pair_index, pairs = group_features({"measured": measured, "tagged": tagged})
    columns = (np.array([*values, None], object)[codes] for codes, values in pairs.values())
    pair_codes = np.array(list(map(compare_values, *columns, strict=True)), np.int64)
    return Attribute(pair_codes[pair_index], _AGREEMENT_VALUES)
