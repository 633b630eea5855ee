"""An on-disk cache of Numba's machine code.

It differs from Numba's own in three ways. It reads from read-only directories and writes to the first writable one.
Its key covers every project module that the function's module imports, because constants and callees are inlined. An
unreadable entry is a cache miss.
"""

import contextlib
import glob
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from foretrace.core.cache_directory import get_cache_directory

_IMPORT_STATEMENT = re.compile(r"^\s*(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))", re.MULTILINE)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one function, across all cache directories."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function

    @cached_property
    def _directory_caches(self) -> list[Any]:
        source_path = Path(self._function.__code__.co_filename)
        subpath = caching.InTreeCacheLocator.get_suitable_cache_subpath(source_path)
        directories = [Path(numba.config.CACHE_DIR, subpath)] if numba.config.CACHE_DIR else []
        directories.append(source_path.parent / "__pycache__")
        with contextlib.suppress(OSError):
            directories.append(get_cache_directory() / "compiled" / subpath)
        digest = compute_source_digest(self._function.__module__)
        return [_create_cache_class(directory, digest)(self._function) for directory in directories]

    def load_overload(self, signature: object, context: object) -> object:
        for directory_cache in self._directory_caches:
            try:
                if (compile_result := directory_cache.load_overload(signature, context)) is not None:
                    return compile_result
            except Exception:  # unpickling a damaged file can raise any exception
                with contextlib.suppress(OSError):
                    directory_cache.flush()
        return None

    def save_overload(self, signature: object, compile_result: object) -> None:
        for directory_cache in self._directory_caches:
            with contextlib.suppress(Exception):  # a read-only directory, possibly with a damaged index
                directory_cache.save_overload(signature, compile_result)
                _delete_stale_entries(Path(directory_cache.cache_path), directory_cache._impl.filename_base)
                return


def _delete_stale_entries(directory: Path, filename_base: str) -> None:
    """Delete the function's files that have another digest. `filename_base` is `MODULE.FUNCTION-DIGEST.pyXY`."""
    function_name, _, version = filename_base.rpartition("-")
    python_tag = version.partition(".")[2]
    for path in directory.glob(f"{glob.escape(function_name)}-*.{python_tag}.*nb[ic]"):
        if not path.name.startswith(filename_base):
            path.unlink(missing_ok=True)


@cache
def _create_cache_class(directory: Path, digest: str) -> Any:
    class Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
        @classmethod
        def from_function(cls, function: object, source_path: str) -> "Locator":
            return cls(function, source_path)

        def get_cache_path(self) -> str:
            return str(directory)

        def get_source_stamp(self) -> str:
            return digest

        def get_disambiguator(self) -> str:
            # Numba unpickles an index before it compares stamps, so the file name must exclude stale ones.
            return digest

    class Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (Locator,)

    class DirectoryCache(caching.FunctionCache):  # type: ignore[misc]
        _impl_class = Implementation

    return DirectoryCache


@cache
def compute_source_digest(module_name: str) -> str:
    """Hash the module's source and that of its transitive imports within the same top-level package."""
    sources: dict[str, str] = {}
    pending_names = [module_name]
    while pending_names:
        if (name := pending_names.pop()) not in sources:
            sources[name] = _read_source(name)
            pending_names += _find_imports(sources[name], module_name.partition(".")[0])
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def _read_source(module_name: str) -> str:
    """Return the module's source without importing it, or "" if `module_name` is not a module."""
    package_name, *parts = module_name.split(".")
    for root in sys.modules[package_name].__path__:
        for path in (Path(root, *parts, "__init__.py"), Path(root, *parts).with_suffix(".py")):
            if path.is_file():
                return path.read_text("utf-8")
    return ""


def _find_imports(source: str, package_name: str) -> Iterator[str]:
    """Yield the possible module names in the absolute imports from `package_name`. Ruff forbids relative imports."""
    for imported_module, parent_module, imported_names in _IMPORT_STATEMENT.findall(source):
        if (name := imported_module or parent_module).partition(".")[0] == package_name:
            yield name
            yield from (f"{name}.{member}" for member in re.findall(r"\w+", imported_names))
