"""Whether a scan on a local Ray cluster of two nodes gives a local scan's findings and regions."""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import biaslens
from biaslens.pipeline.ray_engine import without_api_server
from biaslens.reports.formatting import count


def scan(folder, **options):
    """With a cache of its own, so that neither scan reads the other's vectors."""
    os.environ["BIASLENS_CACHE"] = str(folder / "cache")
    return biaslens.scan(judge="none", out=folder / "run", **options)


def main(pool, model):
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, it keeps Ray on loopback
    from ray.cluster_utils import Cluster

    with tempfile.TemporaryDirectory() as here, tempfile.TemporaryDirectory() as there:
        alone = scan(Path(here), pool=pool, model=model)
        os.environ["BIASLENS_CACHE"] = str(Path(there) / "cache")  # the nodes inherit it
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
        with without_api_server():
            cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)  # a worker takes a node's only CPU, so each node gets one
            spread = scan(Path(there), pool=pool, model=model, engine="ray", ray_address=cluster.address)
        finally:
            cluster.shutdown()
        same = replace(spread.audit, provenance=alone.audit.provenance) == alone.audit
        print(f"{count(len(alone.slices), 'slice')} alone, and {len(spread.slices)} on Ray. The same audit: {same}")
        ours, theirs = (vars(run._contents.regions()) for run in (alone, spread))
        print(f"The same regions: {all(np.array_equal(ours[name], theirs[name]) for name in ours)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--model", required=True)
    main(**vars(parser.parse_args()))
