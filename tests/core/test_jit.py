from numba.core import caching

from geoannot.core.jit import njit_cached


def add_one(value):
    return value + 1


def test_kernel_compiles_without_a_writable_cache_directory(monkeypatch):
    def raise_permission_error(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_permission_error)
    kernel = njit_cached(add_one)
    assert (kernel(1), kernel.stats.cache_path) == (2, None)
