import json
from pathlib import Path

import pytest

from geoannot.publish.table_schemas import write_schemas

ROOT = Path(__file__).parents[2]


def test_committed_schemas_match_the_code(tmp_path):
    write_schemas(tmp_path)
    generated, committed = (
        {path.name: path.read_text() for path in directory.glob("*.json")}
        for directory in (tmp_path, ROOT / "schemas")
    )
    assert committed == generated, "run: python -m geoannot.publish.table_schemas schemas"


@pytest.mark.parametrize("table", ["edges", "sections"])
def test_documentation_describes_every_column(table):
    documentation = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    fields = json.loads((ROOT / "schemas" / f"{table}.json").read_text())["fields"]
    assert [field["name"] for field in fields if f"`{field['name']}`" not in documentation] == []
