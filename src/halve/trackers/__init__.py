"""Listeners that keep a sweep's trials in TensorBoard or MLflow: ``Sweep(..., listeners=[MLflow()])``.

A library is imported when its tracker is made.
"""

from ._tracker import MLflow, TensorBoard

__all__ = ["MLflow", "TensorBoard"]
