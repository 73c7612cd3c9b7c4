import gc
import os
import re
import time

import anyio
import hypothesis
import pytest

from .support.clouds import Cloud
from .support.isolation import SocketGuard, hide_cloud_credentials
from .support.modes import Mode
from .support.server import Server
from .support.wires import WIRES

pytest.register_assert_rewrite("tests.support.rules", "tests.support.converse")

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.register_profile("thorough", max_examples=3000, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

_SETTINGS = re.compile(
    r"LLMBRIDGE_PROVIDER|\w+_(API_KEY|BASE_URL|PROXY)|(AZURE_)?OPENAI_\w+|(ANTHROPIC|OLLAMA)_\w+", re.I
)

hide_cloud_credentials()
_GUARD = SocketGuard()


def pytest_collection_finish():
    """A full collection over all that the tests import takes long enough to make a short deadline pass."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    _GUARD.is_on = not item.path.name.startswith("test_local_")  # they download the model


@pytest.fixture(autouse=True)
def no_real_providers(monkeypatch):
    for name in filter(_SETTINGS.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture(params=["sync", "asyncio"])
def mode(request):
    return Mode(request.param)


@pytest.fixture(params=["sync", "asyncio", "trio"])
def any_mode(request):
    return Mode(request.param)


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def spare():
    with Server() as running:
        yield running


@pytest.fixture
def cloud():
    with Cloud() as running:
        yield running


@pytest.fixture
def issuer():
    """A source of credentials."""
    with Cloud() as running:
        yield running


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each sleep, none of which is slept."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(time, "sleep", asked.append)
    monkeypatch.setattr(anyio, "sleep", sleep)
    return asked
