"""A short form of the run in benchmarks/cluster.py."""

import pytest

from tests.cluster import Cluster, FaultRun
from tests.waiting import until


@pytest.mark.timeout(300)
@pytest.mark.slow
async def test_kills_and_restarts_lose_nothing_and_commit_nothing_twice(
    clustered, home, model, telegram, postgres, redis
):
    async with Cluster(home, model, telegram, range(2, 14), lease_seconds=4) as cluster:
        await cluster.start(gateways=1, workers=3)
        faults = ["kill_worker", "restart_redis", "restart_postgres"]
        assert await FaultRun(cluster, postgres, redis, seed=1).run(40, faults) == {}
        # If the worker had just finished its work, nothing has had to wait for this.
        await until(lambda: "has gone silent" in cluster.logs())
