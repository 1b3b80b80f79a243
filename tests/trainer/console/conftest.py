import pytest

from tests.harnesses.console import open_services


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    with open_services(tmp_path_factory.mktemp("console")) as services:
        yield services
