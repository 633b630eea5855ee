"""Resolve a model name to its current version. The service, the command line and the Python API share this rule.

The current version is the pinned one, or else the newest that is intact and not rejected.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from foretrace.bundle.manifest import BundleError
from foretrace.bundle.store import ModelStore

LoadedT = TypeVar("LoadedT")


@dataclass(frozen=True)
class VersionPin:
    version: str
    bundle_id: str


@dataclass(frozen=True)
class VersionResolution(Generic[LoadedT]):
    """The result of `resolve_version` for one model."""

    loaded: LoadedT | None
    pinned_version: str | None  # None without an active pin
    rejection_reasons: dict[str, list[str]]  # by version, for the rejected versions newer than the current one
    load_errors: list[str]  # one message per version that failed to load
    recovery_hint: str  # shown to the user if `loaded` is None

    @property
    def error_message(self) -> str:
        return " ".join([*self.load_errors[:3], self.recovery_hint])

    def get_or_raise(self) -> LoadedT:
        if self.loaded is None:
            raise BundleError(self.error_message)
        return self.loaded


def resolve_version(
    store: ModelStore,
    name: str,
    versions: Sequence[str],
    pin: VersionPin | None,
    load_version: Callable[[str], LoadedT],
) -> VersionResolution[LoadedT]:
    """Load the current version of the model `name`.

    `versions` are ordered oldest first. `load_version` must raise `BundleError` for a corrupt version.
    """
    pinned_version = pin.version if pin and _is_pin_active(store, name, versions, pin) else None
    loaded, rejection_reasons, load_errors = None, dict[str, list[str]](), list[str]()
    if pinned_version and pinned_version not in versions:
        load_errors.append(f"model {name}@{pinned_version}: the pinned version is no longer in the store.")
    for version in reversed(versions):
        try:
            if version != pinned_version and (reasons := store.read_manifest(name, version).rejection_reasons):
                rejection_reasons[version] = reasons
            elif pinned_version in (None, version):
                loaded = load_version(version)
                break
        except BundleError as error:
            if pinned_version in (None, version):
                load_errors.append(str(error))
    recovery_hint = (
        f"'{name}' is pinned to version {pinned_version}, so no other version is used. Restore its files, or run "
        f"`foretrace models pin {name} VERSION` or `foretrace models unpin {name}`."
        if pinned_version
        else f"'{name}' has no version that is intact and not rejected. Train a new version, or pin a rejected one."
    )
    return VersionResolution(loaded, pinned_version, rejection_reasons, load_errors, recovery_hint)


def _is_pin_active(store: ModelStore, name: str, versions: Sequence[str], pin: VersionPin) -> bool:
    """Return False if the model was deleted after `pin` was set. A recreated model reuses the version numbers."""
    if pin.version not in versions:
        return int(pin.version) < int(versions[-1])
    try:
        return store.read_manifest(name, pin.version).id == pin.bundle_id
    except BundleError:  # keep the pin: a fallback to the newest version would undo a rollback
        return True
