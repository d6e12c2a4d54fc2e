"""A real S3 server, seaweedfs, on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.processes import eventually

WEED = shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "seaweedfs", "bin"))
BUCKET, KEY, SECRET = "artifacts", "test-key", "test-secret"


def aws_environment(endpoint):
    """With these, boto3 reads none of a developer's own settings and looks for no metadata address."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def pointed_at(endpoint):
    before, during = dict(os.environ), aws_environment(endpoint)
    os.environ.clear()
    os.environ.update(during)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _ports():
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }


@contextmanager
def s3_server():
    """Points the AWS_* variables at a new server that has BUCKET, and gives a client."""
    ports = _ports()
    with TemporaryDirectory(prefix="weed-") as folder, pointed_at(f"http://127.0.0.1:{ports['s3.port']}"):
        user = {
            "name": "test",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin"],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": folder,
            "master.telemetry": "false",
            "master.raftHashicorp": "true",  # elects itself sooner
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 512,
            "volume.max": 100,
            "volume.minFreeSpace": 0,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3": "true",
            "s3.config": f"{folder}/s3.json",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [WEED, "server", *(f"-{name}={value}" for name, value in options.items())]
        server = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            client = boto3.Session().client("s3", config=Config(retries={"total_max_attempts": 1}))
            eventually(lambda: _takes_objects(server, client), seconds=90)
            yield client
        finally:
            server.kill()
            server.wait()


def _takes_objects(server, client):
    assert server.poll() is None, "seaweedfs has stopped"
    with suppress(BotoCoreError, ClientError):
        client.create_bucket(Bucket=BUCKET)
    with suppress(BotoCoreError, ClientError):
        return client.put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
    return None
