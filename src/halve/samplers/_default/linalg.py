"""Matrix routines in pieces so small that BLAS runs each on the calling thread.

A threaded product rounds differently for each thread count, and competes with the objective for cores.
Limiting the threads instead would change them for the whole process, the objective included.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_MOST_PRODUCTS = 2**18  # OpenBLAS threads a matrix product with more multiplications than this
_LARGEST_FACTOR = 32


def product(left: Array, right: Array) -> Array:
    """``left @ right``, for two matrices."""
    (rows, inner) = left.shape
    columns = right.shape[1]
    if rows == 1 or columns == 1:  # BLAS would take its vector routine, which has another threshold
        return np.einsum("ik,kj->ij", left, right)
    step = _MOST_PRODUCTS // max(1, inner * columns)
    if rows <= step:
        return left @ right
    if step < 4:
        return np.hstack([product(left, half) for half in np.array_split(right, 2, axis=1)])
    step -= step % 4
    whole = rows - rows % step
    result = np.empty((rows, columns))
    np.matmul(left[:whole].reshape(-1, step, inner), right, out=result[:whole].reshape(-1, step, columns))
    if whole < rows:
        result[whole:] = product(left[whole:], right)
    return result


def apply(matrix: Array, vector: Array) -> Array:
    """``matrix @ vector``."""
    return np.einsum("ij,j->i", matrix, vector)


def whitener(covariance: Array) -> Array:
    """The upper triangular ``W`` for which ``W @ W.T`` is the inverse of ``covariance``."""
    size = len(covariance)
    if size <= _LARGEST_FACTOR:
        return np.linalg.inv(np.linalg.cholesky(covariance).T)
    half = size // 2
    result = np.zeros((size, size))
    first = result[:half, :half] = whitener(covariance[:half, :half])
    across = product(covariance[half:, :half], first)
    second = result[half:, half:] = whitener(covariance[half:, half:] - product(across, across.T.copy()))
    result[:half, half:] = -product(product(first, across.T), second)
    return result
