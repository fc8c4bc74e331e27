from pathlib import Path

import grimp
import pytest

import geoannot
from geoannot.pipeline.cache_keys import MATCHING_CODE, OUTPUT_ONLY_CODE, READING_CODE

PACKAGE_DIRECTORY = Path(geoannot.__file__).parent
READING_MODULES = (
    *("preprocessing", "preprocessing.pairing", "preprocessing.metadata", "selection.privacy", "osm.cells"),
    *("features.frames", "features.roughness", "surface.inference", "surface.photos"),
    "roughness.baselines.features",
)
MATCHING_MODULES = ("matching", "features.pooling", "roughness.regressor")


def get_relative_path(module):
    name = module.removeprefix("geoannot.").replace(".", "/")
    return Path(name, "__init__.py") if (PACKAGE_DIRECTORY / name).is_dir() else Path(f"{name}.py")


@pytest.mark.parametrize(
    ("modules", "components"), [(READING_MODULES, READING_CODE), (MATCHING_MODULES, MATCHING_CODE)]
)
def test_a_stage_key_covers_all_code_that_the_stage_imports(modules, components):
    graph = grimp.build_graph("geoannot", cache_dir=None)
    imported = {*graph.find_upstream_modules(f"geoannot.{module}") for module in modules}
    paths = set(map(get_relative_path, imported | set(modules)))
    assert {path for path in paths if not any(map(path.is_relative_to, components))} == set()
    assert not paths & set(map(Path, OUTPUT_ONLY_CODE))


def test_no_stage_key_covers_the_later_stages():
    packages = {Path(component).parts[0] for component in (*READING_CODE, *MATCHING_CODE)}
    assert not packages & {"consensus", "analysis", "publish", "server", "cli", "training", "simulation"}
    assert "matching" not in READING_CODE
