import pytest

from tests.front.provider import Provider


@pytest.fixture
async def provider():
    async with Provider() as started:
        yield started
