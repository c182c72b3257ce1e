import pytest
from support.estimators import FITS


@pytest.fixture
def fits():
    """The fits that `Spy` has made in this test."""
    FITS.clear()
    return FITS
