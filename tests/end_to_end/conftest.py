import pytest

from support.servers import S3, RayCluster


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
