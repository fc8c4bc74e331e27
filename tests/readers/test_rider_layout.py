import pytest

from geoannot.readers.discovery import find_sources
from tests.readers import factories

UPLOADS = ("0123456789abcdef", "fedcba9876543210", "00112233445566aa")


def find_riders(root, directories, inputs=None):
    factories.write_files(root, {f"{directory}/ride.gpx": "x" for directory in directories})
    sources = find_sources([root / name for name in inputs] if inputs else [root])
    riders = {source.path.parent.relative_to(root).as_posix(): source.rider for source in sources}
    return [riders[directory] for directory in directories]


@pytest.mark.parametrize(
    "expected",
    [
        {"campaign/a": "a", "campaign/b": "b"},
        {"spring-study/a": "a", "spring-study/b": "b", "spring-study/c/2026": "c"},
        {"2026-05/a": "a", "2026-05/b": "b", "2026-06/a": "a", "2026-06": ""},
        {"2026/05/a": "a", "2026/06/a": "a", "2025/12/31/b": "b"},
        {"Campaign 2026/2026-05/a": "a", "Campaign 2026/2026-05/b": "b", "c": "c"},
        {"a/2026-05": "a", "a/2026-06": "a", "a/2026-07": "a"},
        {"a/commute": "a", "a/weekend": "a", "a/alps": "a"},
        {"a/x": "a", "a/y": "a", "a/z": "a", "b": "b"},
        {f"a/{upload}": "a" for upload in UPLOADS},
    ],
    ids=lambda expected: next(iter(expected)),
)
def test_the_rider_is_the_directory_of_a_person(tmp_path, expected):
    assert find_riders(tmp_path, list(expected)) == list(expected.values())


def test_each_of_several_input_directories_without_riders_is_a_rider(tmp_path):
    directories = ["a", "b/2026-05", "2026-06", "more/c"]
    assert find_riders(tmp_path, directories, inputs=["a", "b", "2026-06", "more"]) == ["a", "b", "", "c"]


def test_a_nested_rider_overrides_the_mode_of_its_container(tmp_path):
    files = {"campaign/geoannot.toml": 'mode = "car"', "campaign/b/geoannot.toml": 'mode = "walk"'}
    factories.write_files(tmp_path, files | {"campaign/a/ride.gpx": "x", "campaign/b/ride.gpx": "x"})
    assert [source.mode for source in find_sources([tmp_path])] == ["car", "walk"]
