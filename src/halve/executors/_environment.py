"""The environment of each worker process: its share of the cores, and its GPU."""

import contextlib
import math
import os
from collections.abc import Sequence
from pathlib import Path

from .._util.errors import DefinitionError

_FOLLOW_OPENMP = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_INDEPENDENT = (
    "OMP_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


def thread_shares(workers: int) -> dict[str, str]:
    # Setting a library's own variable would override the OMP_NUM_THREADS that the user chose.
    names = _INDEPENDENT if "OMP_NUM_THREADS" in os.environ else _INDEPENDENT + _FOLLOW_OPENMP
    return dict.fromkeys(names, str(max(1, usable_cores() // workers)))


def environments(workers: int, gpus: Sequence[int | str] | None) -> list[dict[str, str]]:
    shared = thread_shares(workers) | dict(os.environ)
    if gpus is None:
        return [shared] * workers
    return [shared | {"CUDA_VISIBLE_DEVICES": device} for device in devices(gpus)[:workers]]


def devices(gpus: Sequence[int | str]) -> list[str]:
    """Numbers count among the GPUs that this process sees, as ``cuda:0`` does."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return list(map(str, gpus))
    visible = [name for name in map(str.strip, setting.split(",")) if name and not name.startswith("-")]
    for gpu in gpus:
        if isinstance(gpu, int) and gpu >= len(visible):
            raise DefinitionError(
                f"there is no GPU {gpu}: CUDA_VISIBLE_DEVICES={setting!r} leaves {len(visible)}, "
                "and gpus counts among those, from 0"
            )
    return [visible[gpu] if isinstance(gpu, int) else gpu for gpu in gpus]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # a container's quota
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", f).read_text() for f in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores
