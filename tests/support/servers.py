"""Real servers on loopback: S3, PostgreSQL, and a two-node Ray cluster."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import boto3
import psutil
import pytest
from botocore.config import Config

from wasp_pose.cluster.start import ALWAYS, EMBEDDED


def program(name):
    """CI must have it; elsewhere the test is skipped."""
    if shutil.which(name) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return shutil.which(name)


def free_port(*offsets):
    """A port that is free, as are those at `offsets` from it."""
    for port in (20000 + secrets.randbelow(2000) for _ in range(100)):
        with contextlib.suppress(OSError):
            for offset in (0, *offsets):
                socket.create_server(("127.0.0.1", port + offset)).close()
            return port
    raise TimeoutError("no free port")


def wait_for(condition, seconds=180, interval=0.05):
    deadline = time.monotonic() + seconds
    while True:
        try:
            if value := condition():
                return value
        except Exception:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "timed out"
        time.sleep(interval)


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Background:
    """A command whose output can be awaited, and that ends with its `with` block."""

    def __init__(self, *command, log, env=None, **options):
        self.log = Path(log)
        with self.log.open("w") as file:
            self.process = subprocess.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=file,
                env=os.environ | (env or {}),
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            kill_tree(self.process)
        print(self.output[-4000:])

    @property
    def output(self):
        return self.log.read_text()

    def await_output(self, pattern):
        wait_for(lambda: re.search(pattern, self.output) or self.process.poll() is not None)
        assert re.search(pattern, self.output)

    def finish(self, succeeds=True):
        assert (self.process.wait(timeout=400) == 0) == succeeds
        return self.output


class S3:
    """SeaweedFS, whose keys are only in an AWS profile under a home folder of its own."""

    def __init__(self, folder):
        self.folder, self.secret = folder, secrets.token_hex(16)
        self.ports = {}
        while len(set(self.ports.values())) < 4:
            self.ports = {name: free_port(10000) for name in ("master", "volume", "filer", "s3")}
        (folder / "home" / ".aws").mkdir(parents=True)
        profile = f"[poses]\naws_access_key_id = poses\naws_secret_access_key = {self.secret}\n"
        (folder / "home" / ".aws" / "credentials").write_text(profile)
        keys = [{"accessKey": "poses", "secretKey": self.secret}]
        identity = {
            "name": "poses",
            "credentials": keys,
            "actions": ["Admin", "Read", "List", "Write"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        endpoint = f"http://127.0.0.1:{self.ports['s3']}"
        self.env = {
            "HOME": str(folder / "home"), "AWS_PROFILE": "poses", "AWS_ENDPOINT_URL": endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
        }  # fmt: skip
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id="poses",
            aws_secret_access_key=self.secret, config=Config(retries={"max_attempts": 0}),
        )  # fmt: skip

    def start(self):
        self.server = Background(
            program("weed"), "server", f"-dir={self.folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
            "-master.telemetry=false", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=1024", "-volume.max=50", "-volume.minFreeSpace=0",
            *(f"-{name}.port={port}" for name, port in self.ports.items()),
            log=self.folder / "log", cwd=self.folder,
        )  # fmt: skip
        if not wait_for(self.client.list_buckets)["Buckets"]:
            self.client.create_bucket(Bucket="poses")
        wait_for(lambda: self.client.put_object(Bucket="poses", Key="ready", Body=b"x" * 4096))

    def stop(self):
        kill_tree(self.server.process)

    def keys(self, prefix):
        listing = self.client.list_objects_v2(Bucket="poses", Prefix=prefix)
        return [entry["Key"] for entry in listing.get("Contents", [])]


class RayCluster:
    """Two nodes of one CPU, each with a cache folder of its own. `ray_nodes.py` runs them."""

    def __init__(self, folder, env):
        self.folder = folder
        self.env = env | ALWAYS | EMBEDDED | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        Path(env["HOME"], "ray_bootstrap_config.yaml").write_text("{}")
        self.dashboard = f"http://127.0.0.1:{(port := free_port())}"
        self.nodes = Background(
            sys.executable, Path(__file__).with_name("ray_nodes.py"), folder, port,
            log=folder / "log", env=self.env | {"WASP_POSE_WORKSPACES": str(folder / "jobs")},
            stdin=subprocess.PIPE, text=True,
        )  # fmt: skip
        self.nodes.await_output("done")
        self.address = (folder / "address").read_text()

    def tell(self, command):
        before = self.nodes.output.count("done")
        print(command, file=self.nodes.process.stdin, flush=True)
        wait_for(lambda: self.nodes.output.count("done") > before)

    def training_workers(self):
        def is_worker(process):
            with contextlib.suppress(psutil.Error):
                return "RayTrainWorker" in " ".join(process.cmdline())

        return list(
            filter(is_worker, psutil.Process(self.nodes.process.pid).children(recursive=True))
        )

    def stop(self):
        kill_tree(self.nodes.process)
