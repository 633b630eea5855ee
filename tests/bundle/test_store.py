"""Publishing and loading bundles."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from foretrace.bundle.manifest import BundleError
from foretrace.core.errors import InputError, NotFoundError
from tests.support.samples import republish_bundle


def test_publish_bundle_gives_concurrent_callers_distinct_versions(store):
    with ThreadPoolExecutor(6) as pool:
        versions = set(pool.map(lambda _: republish_bundle(store).version, range(6)))
    assert versions == set("234567")


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("encoder.onnx", b"x", "checksum"),
        ("manifest.json", b"{", "corrupt"),
        ("manifest.json", b'{"format": 99}', "format 99"),
    ],
)
def test_load_bundle_rejects_corrupt_or_newer_bundle(store, file_name, content, expected_message):
    (store.directory / "models" / "claims" / "1" / file_name).write_bytes(content)
    with pytest.raises(BundleError, match=f"claims@1.*{expected_message}"):
        store.load_bundle("claims", "1")


def test_load_bundle_rejects_newer_component_format(store):
    bundle = store.load_bundle("claims", "1")
    bundle.manifest.variants.format = 99
    store.publish_bundle("claims", bundle.manifest, bundle.files)
    with pytest.raises(BundleError, match="'variants' has format 99"):
        store.load_bundle("claims", "2")


def test_store_rejects_names_outside_its_directory(store):
    with pytest.raises(InputError, match="not a valid model name"):
        republish_bundle(store, "../outside")
    with pytest.raises(NotFoundError):
        store.load_bundle("claims", "../claims/1")
