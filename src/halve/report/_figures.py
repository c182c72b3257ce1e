"""All of a result's charts."""

from typing import TYPE_CHECKING

from .._values.result import Result
from ._correlation import correlations_of
from ._curves import correlation_chart, learning_curves
from ._frame import Frame
from ._importance import importance_of
from ._over_time import best_so_far, timeline
from ._parameters import importance_chart, parameter_charts
from ._plotly import plotly
from ._style import Spec

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def figures(result: Result) -> dict[str, "Figure"]:
    """The report's charts as plotly figures. Those with nothing to show are left out.

    The keys are ``best_by_spend``, ``best_by_time``, ``curves/<bracket>``, ``rank_correlation``,
    ``importance``, ``parameter/<path>`` and ``timeline``.
    """
    figure = plotly("graph_objects").Figure
    return {name: figure(spec) for name, spec in charts(Frame(result)).items()}


def charts(frame: Frame, most_parameters: int | None = None) -> dict[str, Spec]:
    importance = importance_of(frame)
    return (
        best_so_far(frame)
        | learning_curves(frame)
        | correlation_chart(correlations_of(frame))
        | importance_chart(importance)
        | parameter_charts(frame, importance, most_parameters)
        | timeline(frame)
    )
