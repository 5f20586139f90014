import pytest

from support.servers import S3, RayCluster
from wasp_pose.core.parallel import SHARE_VARIABLE


@pytest.fixture
def two_cores(monkeypatch):
    """For a private Ray with room for two workers. Other tests keep to one core."""
    monkeypatch.setenv(SHARE_VARIABLE, "2")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = S3(tmp_path_factory.mktemp("s3"))
    server.start()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    nodes = RayCluster(tmp_path_factory.mktemp("ray"), s3.env)
    yield nodes
    nodes.stop()
