"""The order of the stages, caching, and the only use of Dask."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from geoannot.errors import GeoannotError
lazy from geoannot.pipeline.job import make_job
lazy from geoannot.pipeline.runner import run_job
lazy from geoannot.pipeline.summary import Summary

type PathLike = str | os.PathLike[str]


def run(
    rides: PathLike | Iterable[PathLike] | None = None, *, job: PathLike | None = None, **options: Any
) -> Summary:
    """Turn rides into a published map, as ``geoannot run`` does.

    Parameters
    ----------
    rides
        Files, archives or directories. Each directory directly under a given directory is one rider.
    job
        The path of a job file. The other arguments override it.
    **options
        The keys of a job file: ``osm`` (an extract; without one the streets are downloaded), ``out`` (the
        public output directory), ``store`` (the private directory), ``reference`` (surveyed IRI), ``dem``
        (an elevation raster), ``workers`` (a process count) or ``scheduler`` (a Dask address), and the
        attributes of `geoannot.settings.Settings`.

    Returns
    -------
    Summary
        The output directory, the published length of street, and the status of each file.

    Raises
    ------
    GeoannotError
        If an argument is invalid, or no ride could be used. The message gives the reasons.
    """
    summary = run_job(make_job({"rides": rides, **options}, job_file=Path(job) if job else None))
    if not summary.rides_used:
        raise GeoannotError(f"No ride could be used.\n{summary}")
    return summary
