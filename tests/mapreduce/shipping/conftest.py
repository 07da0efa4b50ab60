import pytest


@pytest.fixture
def on_cluster(shared_cluster):
    """Its workers have none of the program's modules on their path, and none of its environment."""
    return {"MAPREDUCE_CLUSTER": shared_cluster.token}
