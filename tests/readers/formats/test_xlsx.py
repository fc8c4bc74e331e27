import csv
import io
from pathlib import PurePosixPath

import numpy as np
import pytest

from geoannot.core.ride import Clock, Usable
from geoannot.errors import RideError
from geoannot.readers.formats import xlsx
from geoannot.readers.tabular.dialect import is_number
from tests.readers import factories

COLUMNS = factories.create_ride_columns(20)
SCHEMAS = "http://schemas.openxmlformats.org"
RELATIONSHIPS = f"{SCHEMAS}/officeDocument/2006/relationships"


def encode_rows(table):
    """Encode a CSV `table` as phyphox does: with inline strings, and without cell references."""

    def encode_cell(cell):
        return f"<c><v>{cell}</v></c>" if is_number(cell) else f'<c t="inlineStr"><is><t>{cell}</t></is></c>'

    rows = csv.reader(io.StringIO(table if isinstance(table, str) else table.decode()))
    return "".join(f"<row>{''.join(map(encode_cell, row))}</row>" for row in rows)


def encode_workbook(rows_by_sheet):
    def encode_relationships(kind, targets):
        elements = (
            f'<Relationship Id="rId{i}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"/>'
            for i, target in enumerate(targets, 1)
        )
        return (
            f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(elements)}</Relationships>'
        )

    namespace = f'xmlns="{SCHEMAS}/spreadsheetml/2006/main"'
    worksheets = {
        f"worksheets/sheet{i}.xml": f"<worksheet {namespace}><sheetData>{rows}</sheetData></worksheet>"
        for i, rows in enumerate(rows_by_sheet.values(), 1)
    }
    sheets = "".join(
        f'<sheet name="{name}" sheetId="{i}" r:id="rId{i}"/>' for i, name in enumerate(rows_by_sheet, 1)
    )
    sheets = f"<sheets>{sheets}</sheets>"
    return factories.encode_zip(
        {
            "_rels/.rels": encode_relationships("officeDocument", ["xl/workbook.xml"]),
            **{f"xl/{name}": content for name, content in worksheets.items()},
            "[Content_Types].xml": "<Types/>",
            "xl/workbook.xml": f'<workbook {namespace} xmlns:r="{RELATIONSHIPS}">{sheets}</workbook>',
            "xl/_rels/workbook.xml.rels": encode_relationships("worksheet", worksheets),
        }
    )


def encode_phyphox_workbook(tables):
    return encode_workbook(
        {
            ("Metadata " if "meta/" in name else "") + PurePosixPath(name).stem.title(): encode_rows(table)
            for name, table in tables.items()
        }
    )


def test_phyphox_workbook_equals_its_csv_export(read_content):
    tables = factories.encode_phyphox(COLUMNS, starts=((0, factories.START_S), (10, factories.START_S + 70)))
    expected, workbook = read_content(factories.encode_zip(tables)), encode_phyphox_workbook(tables)
    for content in (workbook, factories.encode_zip({"ride.xlsx": workbook})):
        ride = read_content(content)
        assert (ride.format, ride.clock, ride.usable) == ("phyphox", Clock.UTC, Usable.ROUGHNESS)
        assert ride.problems == expected.problems
        np.testing.assert_array_equal(ride.motion.time_s, expected.motion.time_s)
        np.testing.assert_array_equal(ride.motion.accel_m_s2, expected.motion.accel_m_s2)
        np.testing.assert_array_equal(ride.track.lat, expected.track.lat)


def test_first_sheet_with_a_ride_is_read_from_any_other_workbook(read_content):
    table = factories.encode_csv(COLUMNS)
    rows = encode_rows("Monday's ride") + encode_rows(table)
    ride = read_content(encode_workbook({"Empty": "", "Notes": encode_rows("a,b\n1,2"), "Data": rows}))
    assert (ride.format, ride.usable) == ("plain", Usable.ROUGHNESS)
    np.testing.assert_array_equal(ride.motion.accel_m_s2, read_content(table).motion.accel_m_s2)


@pytest.mark.parametrize(
    ("rows", "code", "pattern"),
    [
        ("", "empty", "no cells"),
        (encode_rows("name,age\nx,2"), "unknown_columns", "Sheet 'Data'.*name, age"),
        ("<row><c><v>1</v></row", "damaged", "Export it again"),
        ('<row><c r="A1"><v>1</v></c><c r="XFD1048576"><v>1</v></c></row>', "too_large", "16,384 columns"),
    ],
)
def test_unusable_workbooks_name_the_cause(read_content, rows, code, pattern):
    with pytest.raises(RideError, match=pattern) as error:
        read_content(encode_workbook({"Data": rows}))
    assert error.value.code == code


def test_unpacked_size_is_limited(read_content, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_XML_BYTES", 1000)
    with pytest.raises(RideError, match="Export it as CSV"):
        read_content(encode_phyphox_workbook(factories.encode_phyphox(COLUMNS)))
