import subprocess
import sys

import pytest

from geoannot.errors import UsageError
from geoannot.storage.model_file import ModelFile
from geoannot.surface.registry import METHODS, get_method, load_model


@pytest.mark.parametrize("name", METHODS)
def test_method_name_starts_with_its_mode(name):
    assert name.startswith(get_method(name).mode)


@pytest.mark.parametrize(
    ("model", "expected_message"),
    [
        ("unicycle", "neither a file nor a method"),
        ("bicycle-forest", "geoannot train bicycle-forest"),
        ("photos.npz", "contains a photo-surface model"),
    ],
)
def test_invalid_model_raises_usage_error(tmp_path, monkeypatch, model, expected_message):
    monkeypatch.chdir(tmp_path)
    ModelFile(method="photo-surface").save(tmp_path / "photos.npz")
    with pytest.raises(UsageError, match=expected_message):
        load_model(model)


def test_listing_methods_imports_no_implementation():
    code = """
import sys
from geoannot.training import photos, surface
assert surface.METHODS and photos.METHODS
print(*sorted({"numba", "scipy", "sklearn", "pyarrow", "PIL", "torch"} & set(sys.modules)))
"""
    process = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert process.stdout.split() == []
