"""The input and output types that all families of methods share."""

from dataclasses import dataclass
from pathlib import Path

from geoannot.settings import Mode

type Scores = dict[str, str | int | float | None]
"""One row of the table that ``geoannot evaluate`` prints."""


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The arguments of ``geoannot train`` and ``geoannot evaluate``.

    Attributes
    ----------
    data
        Directories of labelled recordings or photos, or of rides whose ground truth is in `reference`.
    osm, reference
        For roughness only: the OSM extract, and the surveyed IRI on it.
    """

    data: tuple[Path, ...]
    osm: Path | None = None
    reference: Path | None = None
    mode: Mode = Mode.BICYCLE
    seed: int = 0
