"""The model store, and the database that holds its version pins."""

import logging
import os
from dataclasses import dataclass

from foretrace.bundle.manifest import Bundle, BundleError
from foretrace.bundle.store import DEFAULT_STORE, ModelStore
from foretrace.core.errors import SetupError
from foretrace.database import pins

logger = logging.getLogger(__name__)
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class StoreLocation:
    store: ModelStore
    database: str | None

    @classmethod
    def from_arguments(cls, store: PathLike | None, database: str | None) -> "StoreLocation":
        """Default to FORETRACE_STORE and FORETRACE_DATABASE, as the service does."""
        return cls(
            ModelStore(store or os.environ.get("FORETRACE_STORE") or DEFAULT_STORE),
            database or os.environ.get("FORETRACE_DATABASE") or None,
        )

    def resolve_bundle(self, reference: str) -> Bundle:
        return pins.resolve_reference(self.store, self.database, reference)

    def find_predecessor(self, name: str, is_required: bool) -> Bundle | None:
        """Return the current version of `name`, which a new version would replace, or None.

        If it cannot be resolved, raise if `is_required` (the new version copies a component from it). Otherwise log a
        warning and return the newest loadable version.
        """
        if name not in self.store.list_versions():
            return None
        try:
            return self.resolve_bundle(name)
        except (SetupError, BundleError) as error:
            if is_required:
                raise
            logger.warning("%s The new version is compared with the newest loadable version, if there is one.", error)
            return pins.resolve_current_version(self.store, name, None).loaded
