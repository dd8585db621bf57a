"""Two replicas on a cluster of three brokers, one of which crashes."""

import numpy as np

from tests.support.broker import three_brokers
from tests.support.deployment import Deployment, assert_versions_rise, await_events


def test_a_backlog_is_counted_exactly_across_the_crash_of_a_broker(
    kafka_installed, unique_name, caplog
):
    with three_brokers() as nodes, Deployment(nodes[0], unique_name, caplog) as deployment:
        admin = deployment.admin()
        topic = {"num_partitions": 6, "replication_factor": 3}
        admin.create_topics({deployment.topic: topic}, wait_for_metadata=True)
        events = []
        for _ in range(8):
            events += deployment.send(deployment.negatives(48_000, "abcdef"), np.arange(48_000) % 6)
        replicas = [deployment.start(process=True, shards=6) for _ in range(2)]
        replicas[0].wait_until(lambda: any(r.total("streamcp_events_total") for r in replicas), 60)
        [samples] = admin.describe_topics([f"{unique_name}.samples"])
        assert nodes[2].properties["node.id"] in {p["leader_id"] for p in samples["partitions"]}

        nodes[2].kill()
        events += deployment.send(deployment.negatives(600, "abcdef"), np.arange(600) // 7 % 6)

        await_events(replicas, events)
        assert_versions_rise(deployment.publications())
        assert not any("Traceback" in replica.log() for replica in replicas)
