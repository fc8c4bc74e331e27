"""``inspect``: what each recording is usable for, after the pairing and deduplication of a run."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from geoannot.core.ride import PHOTO_POSITION_ADVICE, Problem, Usable
from geoannot.pipeline.reading import ReadOptions, read_sources
from geoannot.preprocessing.metadata import RideMetadata
from geoannot.readers.discovery import Source
from geoannot.selection.recordings import resolve_rides
from geoannot.selection.records import PhotoResult
from geoannot.surface.photos.abstention import EXTRA_MISSING, is_extra_installed

_PHOTO = Problem("photo", "The file is a photo, which is evidence only for the surface where it was taken.")
_PHOTO_WITHOUT_GPS = Problem(
    "no_gps",
    f"The photo has no position, so it is used only if its time matches a ride. {PHOTO_POSITION_ADVICE}",
)


def inspect_sources(
    sources: Sequence[Source],
    *,
    columns: Mapping[str, str] = frozendict(),
    photo_model: str | None = None,
    worker_count: int | None = None,
) -> list[RideMetadata]:
    """Return the metadata of each recording, photo and skipped file, in the order of `sources`.

    Photos are not classified. They are unusable if `photo_model` is the default and its extra is missing.
    """
    can_classify_photos = bool(photo_model) or is_extra_installed()
    options = ReadOptions(extract_ride=lambda _: None, columns=columns)
    results = read_sources(sources, options, worker_count=worker_count)
    metadata_by_source = defaultdict(list)
    for ride in resolve_rides(results):
        metadata_by_source[ride.source].append(
            replace(ride.metadata, usable=Usable.NOTHING, problems=(ride.exclusion,))
            if ride.exclusion
            else ride.metadata
        )
    for task, result in results:
        metadata_by_source[task.source] += [
            *(_create_photo_metadata(photo, can_classify=can_classify_photos) for photo in result.photos),
            *(RideMetadata.from_skipped_file(*skipped) for skipped in result.skipped),
        ]
    return [*sorted(metadata_by_source[source], key=lambda item: item.file) for source in sources]


def _create_photo_metadata(photo: PhotoResult, *, can_classify: bool) -> RideMetadata:
    has_position = not math.isnan(photo.lon)
    problems: tuple[Problem, ...] = () if can_classify else (EXTRA_MISSING,)
    problems += () if has_position else (_PHOTO_WITHOUT_GPS,)
    return replace(
        RideMetadata.from_skipped_file(photo.file, _PHOTO),
        format="photo",
        gps_fixes=int(has_position),
        usable=Usable.NOTHING if problems else Usable.COVERAGE,
        problems=problems or (_PHOTO,),
    )
