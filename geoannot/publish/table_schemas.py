"""Write the schemas of the published tables as Frictionless Table Schemas.

After changing a column in `geoannot.core.schemas`, run ``python -m geoannot.publish.table_schemas schemas``.
"""

import json
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa

from geoannot.core.schemas import EDGES, FORMAT_VERSION, SECTIONS
from geoannot.storage.geoparquet import BBOX_FIELD

_FRICTIONLESS_TYPES = frozendict(string="string", int32="integer", int64="integer", double="number")
_TABLES = frozendict(edges=(EDGES, ("edge_id",)), sections=(SECTIONS, ("edge_id", "from_m")))


def write_schemas(directory: Path) -> None:
    """Write ``edges.json`` and ``sections.json`` into `directory`."""
    for name, (schema, primary_key) in _TABLES.items():
        document = {
            "title": f"{name}.parquet",
            "format_version": FORMAT_VERSION,
            "primaryKey": primary_key,
            "fields": [_build_field_descriptor(field) for field in schema.append(BBOX_FIELD)],
        }
        (directory / f"{name}.json").write_text(json.dumps(document, indent=2) + "\n", newline="\n")


def _build_field_descriptor(field: pa.Field) -> dict[str, Any]:
    return {
        "name": field.name,
        "type": _FRICTIONLESS_TYPES.get(str(field.type), "any"),
        "arrow_type": str(field.type),
        "description": field.metadata[b"description"].decode(),
        "constraints": {"required": not field.nullable},
    }


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
