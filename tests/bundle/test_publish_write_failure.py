import pytest

from tests.support.file_size_limit import FILE_TOO_LARGE, limit_file_size, requires_file_size_limit


@requires_file_size_limit
def test_store_publish_names_failed_file(store, bundle):
    with limit_file_size(500), pytest.raises(OSError, match=f"{FILE_TOO_LARGE}.*models/claims/2/"):
        store.publish_bundle("claims", bundle.manifest, bundle.files)
    assert [path.name for path in store.directory.iterdir()] == ["models"]
    assert store.list_model_versions("claims") == ["1"]
