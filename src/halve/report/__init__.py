"""A sweep's report as one HTML file, and its figures and analyses in Python.

The page and the figures need plotly: ``pip install "halve[report]"``. The analyses don't.
"""

from .._views.failures import FailureGroup, failures
from ._correlation import RankCorrelation, first_round_verdict, rank_correlations
from ._importance import importance
from ._page import figures, write

__all__ = [
    "FailureGroup",
    "RankCorrelation",
    "failures",
    "figures",
    "first_round_verdict",
    "importance",
    "rank_correlations",
    "write",
]
