import pytest


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            2, **settings, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(client):
    with pytest.importorskip("dask").config.set(scheduler=client):
        yield client
