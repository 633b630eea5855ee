"""The model store: named models, each a series of immutable versions. See also `version_resolution`."""

import contextlib
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from foretrace.bundle.backends import LocalBackend, S3Backend, StorageBackend, StoreUnreachableError
from foretrace.bundle.manifest import MANIFEST_FILE, Bundle, BundleError, Manifest
from foretrace.core.errors import InputError, NotFoundError, prefix_error_location

DEFAULT_STORE = "foretrace-store"
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
VERSION_PATTERN = r"[1-9][0-9]{0,8}"
DATABASE_MARKER = "database-location.txt"
VersionEtags = dict[str, str]  # by version, oldest first; a deleted and recreated version has a new ETag


class ModelStore:
    def __init__(self, location: str | os.PathLike[str] = DEFAULT_STORE) -> None:
        self.location = os.fspath(location)
        if "://" in self.location and not self.location.startswith("s3://"):
            raise InputError("the store location must be a directory or an s3:// URL.")
        self.directory = None if "://" in self.location else Path(location)
        self._backend: StorageBackend = LocalBackend(self.directory) if self.directory else S3Backend(self.location)

    def is_missing(self) -> bool:
        """Return whether a local store has no models directory: it is new, unmounted or being replaced."""
        return isinstance(self._backend, LocalBackend) and not self._backend.models_directory.is_dir()

    def locate_database_marker(self) -> str:
        return self._backend.locate_metadata(DATABASE_MARKER)

    def read_database_marker(self) -> str | None:
        """Return the location of the database last used with this store, or None if none is recorded."""
        try:
            return self._backend.read_metadata(DATABASE_MARKER).decode(errors="replace").strip()
        except FileNotFoundError:
            return None

    def write_database_marker(self, location: str) -> None:
        """Record `location`, unless the store is read-only, unreachable or not created yet."""
        with contextlib.suppress(OSError):
            if self.read_database_marker() != location:
                self._backend.write_metadata(DATABASE_MARKER, f"{location}\n".encode(errors="replace"))

    def list_etags(self) -> dict[str, VersionEtags]:
        """Return the ETags of the published versions, by model name."""
        etags: dict[str, VersionEtags] = defaultdict(dict)
        for key, etag in self._backend.list_etags().items():
            if match := re.fullmatch(f"({NAME_PATTERN})/({VERSION_PATTERN})", key):
                etags[match[1]][match[2]] = etag
        return {name: dict(sorted(etags[name].items(), key=lambda item: int(item[0]))) for name in sorted(etags)}

    def list_versions(self) -> dict[str, list[str]]:
        """Return each model's versions, oldest first."""
        return {name: list(etags) for name, etags in self.list_etags().items()}

    def list_model_versions(self, name: str) -> list[str]:
        """Return the versions of the model `name`, oldest first, or raise `NotFoundError`."""
        model_versions = self.list_versions()
        if name not in model_versions:
            raise NotFoundError(
                f"there is no model '{name[:64]}' in the store. "
                f"Available models: {', '.join(model_versions) or 'none'}."
            )
        return model_versions[name]

    def read_manifest(self, name: str, version: str) -> Manifest:
        """`name` and `version` are not validated, so they must come from a listing of this store."""
        with prefix_error_location(f"model {name}@{version}"):
            return Manifest.from_json(self._read_file(name, version, MANIFEST_FILE))

    def load_bundle(self, name: str, version: str) -> Bundle:
        """Read one version and verify its checksums."""
        versions = self.list_model_versions(name)
        if version not in versions:
            raise NotFoundError(
                f"model '{name}' has no version '{version[:20]}'. Available versions: {', '.join(versions)}."
            )
        manifest = self.read_manifest(name, version)
        with prefix_error_location(f"model {name}@{version}"):
            files = {
                file_name: self._read_file(name, version, Path(file_name).name) for file_name in manifest.checksums
            }
            return Bundle(name, version, manifest, files)

    def _read_file(self, name: str, version: str, file_name: str) -> bytes:
        try:
            return self._backend.read_file(f"{name}/{version}/{file_name}")
        except StoreUnreachableError:
            raise
        except OSError as error:
            raise BundleError(f"{file_name} cannot be read ({error.strerror or error}).") from None

    def check_publishable(self, name: str) -> None:
        """Raise if `name` is invalid or the store is not writable, so that a run can fail before it trains."""
        if not re.fullmatch(NAME_PATTERN, name):
            raise InputError(
                f"'{name}' is not a valid model name. Use up to 64 letters, digits, dots, dashes and underscores."
            )
        self._backend.check_writable()

    def publish_bundle(self, name: str, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
        """Write a bundle with a new id under the next free version number. Concurrent callers get distinct numbers."""
        self.check_publishable(name)
        manifest = manifest.replace_fields(id=uuid.uuid4().hex)
        version = int(self.list_versions().get(name, ["0"])[-1]) + 1
        while not self._backend.create_version(
            f"{name}/{version}", {**files, MANIFEST_FILE: manifest.model_dump_json().encode()}
        ):
            version += 1
        return Bundle(name, str(version), manifest, files)
