"""The benchmark's own servers, started by the scripts that the tests use."""

import os
import random
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from .processes import Command, Process, measure, started
from .proxy import delaying_proxy

REPOSITORY = Path(__file__).resolve().parents[2]
SCRIPTS = REPOSITORY / "tests/servers"
FAST_JVM = "-Xms1g -Xmx1g -XX:+UseParallelGC"
CURL = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*"]
ACCESS_KEY = os.environ["TAILSIFT_TEST_S3_ACCESS_KEY"]
SECRET_KEY = os.environ["TAILSIFT_TEST_S3_SECRET_KEY"]


def free_ports(count: int = 1) -> int:
    """The first of `count` free ports, below those of the tests and the ephemeral range."""
    while True:
        first = random.randrange(10_000, 19_000)
        try:
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return first


def succeeds(command: Command) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


class Broker:
    """A Kafka node, with a second listener that is advertised behind a proxy."""

    PORTS = 4

    def __init__(
        self, directory: Path, port: int, properties: str = "", release: str = "kafka"
    ) -> None:
        self.directory, self._port, self._release = directory, port, release
        self._running = ExitStack()
        self.address, controller, behind_proxy, self._proxy = (
            f"127.0.0.1:{port + step}" for step in range(self.PORTS)
        )
        directory.mkdir()
        (directory / "overrides.properties").write_text(
            f"listeners=PLAINTEXT://{self.address},CONTROLLER://{controller},FAR://{behind_proxy}\n"
            f"advertised.listeners=PLAINTEXT://{self.address},FAR://{self._proxy}\n"
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,FAR:PLAINTEXT\n"
            + properties
        )

    def __enter__(self) -> Self:
        self.spawn()
        try:
            self.await_started()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def spawn(self) -> None:
        variables = f"TAILSIFT_KAFKA_JVM={FAST_JVM}", f"TAILSIFT_KAFKA_RELEASE={self._release}"
        command: Command = ["env", *variables, SCRIPTS / "kafka", self.directory, str(self._port)]
        self.process = self._running.enter_context(started("the broker", command))

    def await_started(self) -> None:
        self.process.wait_for("it was ready", lambda: "Kafka Server started" in self.process.log())

    def kill(self) -> None:
        self._running.close()

    def restart(self) -> None:
        """Stops it as an operator would, and starts it with the data it had."""
        self.process.child.terminate()
        self.process.child.wait()
        self._running.close()
        self.spawn()
        self.await_started()

    @contextmanager
    def far_away(self, round_trip: float) -> Iterator[str]:
        """An address at which every answer takes `round_trip` seconds longer."""
        with delaying_proxy(self._port + 3, self._port + 2, round_trip):
            yield self._proxy


@contextmanager
def schema_registry(directory: Path) -> Iterator[str]:
    port = free_ports()
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with started("the registry", [SCRIPTS / "registry", directory, str(port)]) as registry:
        registry.wait_for("it was ready", lambda: succeeds([*CURL, f"{url}/subjects"]))
        yield url


class Bucket:
    """The one bucket of an S3 server."""

    NAME = "benchmark"

    def __init__(self, server: Process, port: int) -> None:
        self.port = port
        self._url = f"http://127.0.0.1:{port}/{self.NAME}"
        self._put = [
            *CURL,
            *("--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"),
            *("--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", "PUT"),
        ]
        server.wait_for("it could store an object", self._accepts_writes)

    def _accepts_writes(self) -> bool:
        succeeds([*self._put, self._url])
        return succeeds([*self._put, "--data", "ready", f"{self._url}/ready"])

    def upload(self, files: list[Path], prefix: str) -> str:
        """Returns the source that names them."""
        for first in range(0, len(files), 500):
            uploads: list[str | Path] = []
            for file in files[first : first + 500]:
                uploads += ["--upload-file", file, f"{self._url}/{prefix}/{file.name}"]
            measure([*self._put, "--fail-early", "--parallel", "--parallel-max", "8", *uploads])
        return f"s3://{self.NAME}/{prefix}/"


@contextmanager
def s3_bucket(directory: Path) -> Iterator[Bucket]:
    port = free_ports(4)
    with started("the S3 server", [SCRIPTS / "s3", directory, str(port)]) as server:
        yield Bucket(server, port)


def store_settings(port: int) -> dict[str, object]:
    """What tailsift needs to read from the S3 server on `port`."""
    return {
        "store.endpoint": f"http://127.0.0.1:{port}",
        "store.allow_http": "true",
        "store.region": "us-east-1",
        "store.access_key_id": ACCESS_KEY,
        "store.secret_access_key": SECRET_KEY,
    }


class Sshd:
    """OpenSSH's server, with the files that `tests/servers/sftp` writes."""

    def __init__(self, directory: Path, port: int) -> None:
        self.port, self.home, self._directory = port, directory / "home", directory
        self.settings = {
            "store.key_file": str(directory / "key"),
            "store.host_key": (directory / "host_ecdsa.pub").read_text(),
        }

    def url(self, port: int, path: Path) -> str:
        """`port` is the server's own, or that of a proxy."""
        return f"sftp://partner@127.0.0.1:{port}{path}"

    def download(self, port: int, path: Path) -> Command:
        """OpenSSH's client with its default settings. It keeps nothing."""
        options = [
            f"UserKnownHostsFile={self._directory}/known_hosts",
            f"HostKeyAlias=[127.0.0.1]:{self.port}",
            f"IdentityFile={self._directory}/key",
            "IdentityAgent=none",
        ]
        words = [word for option in options for word in ("-o", option)]
        # In a URL, the first slash only ends the host's name.
        url = self.url(port, Path("/")) + str(path)
        return ["sftp", "-q", "-F", "none", *words, url, os.devnull]


@contextmanager
def sshd() -> Iterator[Sshd]:
    port = free_ports()
    # The server may run as another user, who cannot reach the cache.
    with (
        TemporaryDirectory() as directory,
        started("sshd", [SCRIPTS / "sftp", directory, str(port)]) as server,
    ):
        server.wait_for("it was ready", lambda: "Server listening" in server.log())
        yield Sshd(Path(directory), port)
