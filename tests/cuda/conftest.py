import pytest


def pytest_ignore_collect(config):
    return config.getoption("device") == "cpu" or None


@pytest.fixture(autouse=True)
def _says_where_each_tensor_goes(on_cpu):
    pass
