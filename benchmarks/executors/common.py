"""What the executor benchmarks share."""

import argparse
import contextlib
import time

import halve


def is_quick(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a smaller run, to check that it works")
    return parser.parse_args().quick


def sweep(objective, plan, **options):
    options.setdefault("sampler", halve.samplers.Random())
    space = {"x": halve.Float(0, 1), "y": halve.Float(0, 1)}
    return halve.Sweep(objective, space, plan, direction="maximize", progress=False, **options)


def table(header, rows):
    """Prints each row as it comes."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def seconds(function, clock=time.perf_counter):
    started = clock()
    function()
    return clock() - started


@contextlib.contextmanager
def dask_client():
    """Two workers on loopback. The scheduler has its own process, as on a real cluster."""
    import multiprocessing

    from distributed import Client

    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    host = context.Process(target=_host_cluster, args=(theirs,))
    host.start()
    theirs.close()
    try:
        with Client(ours.recv(), set_as_default=False) as client:
            yield client
    finally:
        ours.close()
        host.join()


def _host_cluster(pipe):
    from distributed import LocalCluster

    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=loopback
    ) as cluster:
        pipe.send(cluster.scheduler_address)
        pipe.poll(None)
