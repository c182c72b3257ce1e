import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def client():
    with (
        # Some time after a worker is lost, Dask closes its nanny for good if a later test has it down again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            resources={"slot": 1},
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
