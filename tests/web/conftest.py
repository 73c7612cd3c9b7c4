import pytest

from .pages import AgUiPage, AiSdkPage


@pytest.fixture(params=[AiSdkPage, AgUiPage])
def page(request, mode):
    return request.param(mode)
