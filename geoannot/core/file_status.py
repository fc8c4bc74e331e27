"""What a run did with one file. Statuses are private: they name riders and files."""

from pathlib import Path
from typing import Literal, NamedTuple

from geoannot.core.ride import Problem

type FileUse = Literal["roughness", "coverage", "photo", "paired", "skipped"]


class FileStatus(NamedTuple):
    """The outcome for one file, or for one recording in an archive.

    Attributes
    ----------
    rider
        The name of the rider's directory; empty for loose files.
    file
        The display name; a member of an archive is ``export.zip/activities/1.fit``.
    use
        ``roughness``, ``coverage``, ``photo``, ``paired`` (the track of another recording) or ``skipped``.
    problems
        The defects that were found, the main one first.
    published_km
        The length of its passes that is published.
    path
        The file or directory on disk that contains it.
    start_s
        The Unix time at which a dated ride started.
    ridden_km, visible_km
        The matched length of a ride, and the part of it outside its rider's privacy zones.
    """

    rider: str
    file: str
    use: FileUse
    problems: tuple[Problem, ...]
    published_km: float = 0.0
    path: Path = Path()
    start_s: float | None = None
    ridden_km: float = 0.0
    visible_km: float = 0.0

    @property
    def is_ride(self) -> bool:
        """Whether the file contributes passes."""
        return self.use in ("roughness", "coverage")
