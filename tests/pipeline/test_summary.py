import csv

from geoannot.core.file_status import FileStatus
from geoannot.core.ride import Problem
from geoannot.pipeline.summary import export_file_statuses


def test_no_name_becomes_a_formula_in_the_status_export(tmp_path):
    cells_by_name = {"=1+1.csv": "'=1+1.csv", "a;=1+1.csv": "a;'=1+1.csv", "müller.csv": "müller.csv"}
    problem = Problem("empty", "The file is empty.")
    export_file_statuses(
        [FileStatus("-a", name, "skipped", (problem,)) for name in cells_by_name], tmp_path / "a"
    )
    with (tmp_path / "a").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["file"] for row in rows] == list(cells_by_name.values())
    assert {(row["rider"], row["codes"], row["problems"]) for row in rows} == {("'-a", *problem)}
