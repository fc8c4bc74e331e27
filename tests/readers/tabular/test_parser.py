import pytest

from geoannot.errors import RideError
from geoannot.readers.tabular.parser import get_numeric_column, read_delimited
from tests.readers import factories


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("0 1.5\n1  -2.25\n", ["1", "2"]),
        ("Survey\n\nstation;height\n0;1,5\n\n1;-2,25\n;\n", ["station", "height"]),
        ("station,height\nm,mm\n0,1.5\n1,-2.25\n", ["station (m)", "height (mm)"]),
    ],
)
def test_read_delimited_finds_headers_and_numbers(tmp_path, content, names):
    table = read_delimited(factories.write_file(tmp_path / "table", content))
    assert (table.column_names, get_numeric_column(table, 1).tolist()) == (names, [1.5, -2.25])


def test_possible_thousands_separator_is_rejected(tmp_path):
    table = read_delimited(
        factories.write_file(tmp_path / "table", 'station,height\n999,0.5\n"1,000",0.25\n')
    )
    with pytest.raises(RideError, match="'1,000'"):
        get_numeric_column(table, "station")
