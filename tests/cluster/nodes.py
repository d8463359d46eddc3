"""A two-node Ray cluster. It prints its address, then reads "kill" or "add" for its second node."""

import sys

from ray.cluster_utils import Cluster

QUICK = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}

cluster = Cluster(True, head_node_args={"include_dashboard": False, "_system_config": QUICK})
node = cluster.add_node()
print(cluster.address, flush=True)
for line in sys.stdin:
    if line.strip() == "kill":
        cluster.remove_node(node, allow_graceful=False)
    else:
        node = cluster.add_node()
    print("done", flush=True)
cluster.shutdown()
