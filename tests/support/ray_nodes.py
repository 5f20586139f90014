"""A head and a second node, which lines of `remove` and `add` on standard input take and bring."""

import os
import sys
from itertools import count
from pathlib import Path

from ray.cluster_utils import Cluster

folder, numbers, cluster = Path(sys.argv[1]), count(), Cluster()


def add_node(**options):
    os.environ["WASP_POSE_CACHE"] = str(folder / f"node-{next(numbers)}")
    return cluster.add_node(
        num_cpus=1, object_store_memory=2**30, dashboard_agent_listen_port=0, **options
    )


add_node(include_dashboard=True, dashboard_host="127.0.0.1", dashboard_port=int(sys.argv[2]))
second = add_node()
(folder / "address").write_text(cluster.address)
print("done", flush=True)
for line in sys.stdin:
    if line.strip() == "remove":
        cluster.remove_node(second, allow_graceful=False)
    else:
        second = add_node()
    print("done", flush=True)
