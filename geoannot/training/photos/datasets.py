"""Labelled photos: reading, set-valued labels, folds by source or near-duplicates, and sample weights."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy from scipy.cluster.hierarchy import fclusterdata

from geoannot.core.arrays import BoolArray, FloatArray, IntArray
from geoannot.core.grouping import sum_by_group
from geoannot.core.osm_tags import FAMILY_OF, SURFACE_OF, SURFACES
from geoannot.core.ride import Pixels
from geoannot.errors import GeoannotError, RideError
from geoannot.readers.formats.photo import is_photo, read_photo
from geoannot.surface.photos.crops import FULL_IMAGE, crop_square
from geoannot.surface.photos.features import BLACK_LEVEL

_FOLD_COUNT, _MAX_SOURCE_FOLD_COUNT = 5, 10
_MAX_SIDE_PX = 448
_SIZE_BIN_COUNT = 5
# The photo count over this is added to each cell, so that a few photos cannot represent a whole size bin.
_PSEUDOCOUNT_DIVISOR = 300
_THUMBNAIL_SIDE_PX = 32
_DUPLICATE_TOLERANCES = (0.08, 0.08, 0.5, 1.0)
"""The largest differences between crops of a photo: log red and blue over green, brightness, contrast."""

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class PhotoSet:
    """Labelled photos, with a row for each.

    Attributes
    ----------
    osm_value
        The OSM ``surface`` value that the photo's directory is named after, or several joined by ``;``.
    source
        The nearest directory above that one whose name is not a label.
    """

    images: Sequence[Pixels]
    osm_value: NDArray[np.str_]
    source: NDArray[np.str_]

    def __len__(self) -> int:
        return len(self.osm_value)

    def select_rows(self, rows: IntArray) -> PhotoSet:
        images = [self.images[row] for row in rows]
        return PhotoSet(images=images, osm_value=self.osm_value[rows], source=self.source[rows])

    @cached_property
    def label_mask(self) -> BoolArray:
        """The classes in `SURFACES` that each photo's label allows."""
        return np.array([parse_label(value) for value in self.osm_value])

    @cached_property
    def surface(self) -> NDArray[np.str_]:
        """The class in `SURFACES` of each photo, or its `osm_value` if that allows several."""
        is_exact = self.label_mask.sum(axis=1) == 1
        return np.where(is_exact, np.array(SURFACES)[self.label_mask.argmax(axis=1)], self.osm_value)

    @cached_property
    def duplicate_group(self) -> IntArray:
        """The average-linkage cluster of each photo, by colour and contrast, within its `osm_value`.

        A cluster is wide enough to contain the crops of several originals.
        """
        thumbnails = np.array([crop_square(pixels, FULL_IMAGE, _THUMBNAIL_SIDE_PX) for pixels in self.images])
        log_rgb = np.log(thumbnails + float(BLACK_LEVEL))
        red, green, blue = log_rgb.mean(axis=(1, 2)).T
        contrast = np.log(log_rgb[..., 1].std(axis=(1, 2)) + 0.01)
        points = np.column_stack([red - green, blue - green, green, contrast]) / _DUPLICATE_TOLERANCES
        group = np.zeros(len(self), np.int64)
        for value in np.unique(self.osm_value):
            mask = self.osm_value == value
            cluster = fclusterdata(points[mask], 1, "distance", method="average") if mask.sum() > 1 else 1
            group[mask] = group.max() + cluster
        return group

    @cached_property
    def sample_weight(self) -> FloatArray:
        """Weights that balance the classes, and within a source the image sizes of each class.

        Photos of one source are correlated, so n of them with one label count as the square root of n.
        """
        side_px, weight = np.array([min(pixels.shape[:2]) for pixels in self.images]), np.empty(len(self))
        for source in np.unique(self.source):
            mask = self.source == source
            label = np.unique(self.surface[mask], return_inverse=True)[1]
            size_weight = _compute_size_weights(side_px[mask], label)
            weight[mask] = size_weight * (np.bincount(label) ** 0.5 / sum_by_group(label, size_weight))[label]
        label_mask = self.label_mask[:, self.label_mask.any(axis=0)]
        class_fractions = label_mask / label_mask.sum(axis=1, keepdims=True)
        weight *= class_fractions @ (1 / (weight @ class_fractions))
        return weight / weight.mean()

    def create_source_folds(self) -> list[BoolArray]:
        """Return masks that hold out whole sources, or none if fewer than 2 labels would remain."""
        fold = np.unique(self.source, return_inverse=True)[1] % _MAX_SOURCE_FOLD_COUNT
        folds = [fold == index for index in np.unique(fold)]
        return folds if all(len(set(self.surface[~mask])) > 1 for mask in folds) else []

    def create_folds(self, seed: int) -> list[BoolArray]:
        """Return each fold's mask of held-out photos: whole sources, or else groups of near-duplicates.

        Raises
        ------
        GeoannotError
            If no source can be held out, and all photos of a label are near-duplicates.
        """
        if folds := self.create_source_folds():
            return folds
        fold, rng = np.zeros(len(self), np.int64), np.random.default_rng(seed)
        for surface in np.unique(self.surface):
            groups, counts = np.unique(self.duplicate_group[self.surface == surface], return_counts=True)
            if len(groups) < 2:
                raise GeoannotError(
                    f"All {counts.sum()} photos of {surface} are near-duplicates, so none can be held out. "
                    "Add different photos."
                )
            fold_sizes = np.zeros(_FOLD_COUNT)
            for index in np.argsort(-counts * rng.uniform(0.5, 1, len(groups))):
                fold[self.duplicate_group == groups[index]] = smallest_fold = fold_sizes.argmin()
                fold_sizes[smallest_fold] += counts[index]
        return [fold == index for index in np.unique(fold)]


def _compute_size_weights(side_px: IntArray, label: IntArray) -> FloatArray:
    """Return weights that balance the values of `label` within each quantile bin of `side_px`."""
    bin_edges_px = np.quantile(side_px, np.arange(1, _SIZE_BIN_COUNT) / _SIZE_BIN_COUNT)
    size_bin = np.searchsorted(bin_edges_px, side_px)
    cell = label * _SIZE_BIN_COUNT + size_bin
    return np.bincount(size_bin)[size_bin] / (np.bincount(cell)[cell] + len(label) / _PSEUDOCOUNT_DIVISOR)


def parse_label(label: str) -> BoolArray:
    """Return the mask of `SURFACES` that `label` allows, which is all false if any part of it is unknown.

    Examples
    --------
    >>> parse_label("cobblestone;unpaved").astype(int).tolist()
    [0, 1, 0, 1, 1, 1]
    """
    masks = np.array(
        [
            [SURFACE_OF.get(value) == surface or value == FAMILY_OF[surface] for surface in SURFACES]
            for value in label.split(";")
        ]
    )
    return masks.any(axis=0) & masks.any(axis=1).all()


def _normalize_label(directory_name: str) -> str:
    values = directory_name.lower().split(";")
    return ";".join(value.strip().replace(" ", "_").replace("-", "_") for value in values)


def _is_label_directory(directory: Path) -> bool:
    return bool(parse_label(_normalize_label(directory.name)).any())


def read_photo_set(directories: Sequence[Path], *, max_photos_per_directory: int | None = None) -> PhotoSet:
    """Read the photos under `directories` that are labelled by a parent, as in ``photos/sett/1.jpg``.

    Of a directory with more than `max_photos_per_directory` files, that many are read, at even intervals.

    Raises
    ------
    GeoannotError
        If the photos show fewer than 2 surfaces.
    """
    images, values, sources, unlabelled_directories = [], [], [], set()
    for path in _list_files(directories, max_photos_per_directory):
        with path.open("rb") as file:
            if not is_photo(file.read(16)):
                continue
        directory = next(filter(_is_label_directory, path.parents), None)
        if directory is None:
            unlabelled_directories.add(path.parent.name)
            continue
        try:
            pixels = read_photo(path.read_bytes(), file=path.name).pixels
        except RideError as error:
            _logger.warning("Skipped %s: %s", path, error)
            continue
        image = Image.fromarray(pixels)
        image.thumbnail((_MAX_SIDE_PX, _MAX_SIDE_PX))
        images.append(np.asarray(image))
        values.append(_normalize_label(directory.name))
        sources.append(str(next(filterfalse(_is_label_directory, directory.parents))))
    if unlabelled_directories:
        _logger.warning(
            "Skipped the photos in %s: the directory name is not a known OSM surface value.",
            ", ".join(sorted(unlabelled_directories)),
        )
    if (surface_count := len({tuple(parse_label(value)) for value in set(values)})) < 2:
        raise GeoannotError(
            f"Training requires photos of at least 2 surfaces, got {surface_count}. "
            f"Put them in directories with these names: {', '.join(SURFACE_OF)}, paved, unpaved."
        )
    return PhotoSet(images=images, osm_value=np.array(values), source=np.array(sources))


def _list_files(directories: Sequence[Path], max_count_per_directory: int | None) -> list[Path]:
    paths_by_directory = defaultdict(list)
    for path in sorted({*directory.resolve().rglob("[!.]*") for directory in directories}):
        if path.is_file():
            paths_by_directory[path.parent].append(path)
    selected = []
    for paths in paths_by_directory.values():
        count = min(len(paths), max_count_per_directory or len(paths))
        selected += [paths[index * len(paths) // count] for index in range(count)]
    return selected
