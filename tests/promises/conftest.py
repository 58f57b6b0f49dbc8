import pytest

from tests.support.release import RELEASES, checkout


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    """The files of each released main."""
    return checkout(request.param)
