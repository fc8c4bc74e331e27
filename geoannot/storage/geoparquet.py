"""Read and write GeoParquet 1.1 with geopandas."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from numpy.typing import NDArray
lazy import geopandas
lazy import pandas as pd

from geoannot.core.arrays import BoolArray, IntArray

BBOX_FIELD = pa.field(
    "bbox",
    pa.struct([(name, pa.float64()) for name in ("xmin", "ymin", "xmax", "ymax")]),
    nullable=False,
    metadata={"description": "The geometry's bounds, by which a reader can skip rows"},
)
ROWS_PER_GROUP = 65_536
_GEO_METADATA_KEY = b"geo"


def write_geoparquet(
    table: pa.Table, path: Path, *, metadata: Mapping[str, str] | None = None, sort: bool = True
) -> None:
    """Write `table` as GeoParquet with a bbox covering, preserving its types and field metadata.

    Parameters
    ----------
    table
        A table whose ``geometry`` column is WKB in longitude and latitude.
    path
        The file to write.
    metadata
        Additional file metadata, such as `geoannot.publish.attribution.build_osm_metadata` returns.
    sort
        Whether to order the rows along a Hilbert curve. Disable it if the row order is significant.
    """
    geometries = geopandas.GeoSeries(decode_geometries(table), crs="OGC:CRS84")
    has_bounds = ~(geometries.isna() | geometries.is_empty).to_numpy()

    # `to_parquet` cannot write field descriptions, non-nullable fields or custom file metadata. It therefore
    # encodes the geometries alone, and its ``geo`` metadata and bbox column are added to `table`.
    buffer = io.BytesIO()
    geometries.to_frame("geometry").to_parquet(
        buffer, compression=None, schema_version="1.1.0", write_covering_bbox=True, use_dictionary=False
    )
    covering = pq.ParquetFile(buffer).read([BBOX_FIELD.name])
    bounds = covering[BBOX_FIELD.name].combine_chunks().flatten()
    # The specification requires a null bbox for a null geometry; geopandas writes a struct of nulls.
    bbox = pa.StructArray.from_arrays(bounds, fields=list(BBOX_FIELD.type), mask=pa.array(~has_bounds))
    table = table.append_column(BBOX_FIELD.with_nullable(table.field("geometry").nullable), bbox)
    if sort and has_bounds.any():
        table = table.take(_compute_hilbert_order(geometries, has_bounds))

    geo_metadata = {_GEO_METADATA_KEY: covering.schema.metadata[_GEO_METADATA_KEY]}
    pq.write_table(
        table.replace_schema_metadata({**(table.schema.metadata or {}), **(metadata or {}), **geo_metadata}),
        path,
        compression="zstd",
        row_group_size=ROWS_PER_GROUP,
        use_dictionary=[name for name in table.column_names if name not in ("geometry", BBOX_FIELD.name)],
    )


def is_geoparquet(path: Path) -> bool:
    """Return whether the Parquet file at `path` has GeoParquet metadata."""
    return _GEO_METADATA_KEY in (pq.read_metadata(path).metadata or {})


def read_geoparquet(path: Path, *, columns: Sequence[str] | None = None) -> geopandas.GeoDataFrame:
    """Read a GeoParquet file.

    Parameters
    ----------
    path
        The file to read.
    columns
        The columns to read, which must include a geometry column. By default, all except the bbox covering.

    Returns
    -------
    geopandas.GeoDataFrame
        The rows, in the file's CRS. Attribute columns are Arrow-backed, so integers with nulls stay exact.
        Every stored column is a column of the frame, even one that pandas wrote from an index.

    Raises
    ------
    ValueError
        If the file is not Parquet, or its ``geo`` metadata is missing or invalid.
    shapely.errors.ShapelyError
        If a geometry is not valid WKB.
    pyproj.exceptions.CRSError
        If the CRS is invalid.
    """
    options = {"types_mapper": pd.ArrowDtype, "ignore_metadata": True}
    return geopandas.read_parquet(path, columns=columns, to_pandas_kwargs=options)


def decode_geometries(table: pa.Table) -> NDArray[Any]:
    """Decode the WKB column ``geometry`` of `table` into shapely geometries."""
    return shapely.from_wkb(table["geometry"].to_numpy())


def _compute_hilbert_order(geometries: geopandas.GeoSeries, has_bounds: BoolArray) -> IntArray:
    """Return the permutation that sorts `geometries` along a Hilbert curve, those without bounds last."""
    located = geometries[has_bounds]
    west, south, east, north = located.total_bounds
    side = max(east - west, north - south, 1e-9)  # a square extent keeps the curve's cells square
    distances = np.full(len(geometries), np.iinfo(np.int64).max)
    distances[has_bounds] = located.hilbert_distance((west, south, west + side, south + side))
    return np.argsort(distances, kind="stable")
