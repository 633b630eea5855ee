"""Fixtures for the command-line tests."""

import pytest


@pytest.fixture
def model_options(trained_store_directory):
    return ["--model", "claims", "--store", trained_store_directory]
