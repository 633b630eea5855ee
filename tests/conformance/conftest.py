import pytest

from foretrace.conformance.variants import VariantModel


@pytest.fixture(scope="module")
def variant_model(bundle):
    return VariantModel.load(bundle.variant_files)
