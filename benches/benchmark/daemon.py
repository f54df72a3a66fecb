"""A tailsift that keeps running, and what its HTTP listener says."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from threading import Event, Thread

from .processes import Command, Process, started
from .servers import free_ports
from .settings import Settings, flags


class Listener:
    def __init__(self) -> None:
        self._port = free_ports()
        self.settings: Settings = {"http.listen": f"127.0.0.1:{self._port}"}

    def get(self, path: str) -> str | None:
        """The page, unless the listener is down or answers with an error."""
        connection = HTTPConnection("127.0.0.1", self._port, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        except (OSError, HTTPException):
            return None
        finally:
            connection.close()

    def is_ready(self) -> bool:
        return self.get("/readyz") is not None

    def metric(self, name: str, label: str = "") -> float:
        """The sum of the series whose labels hold the text `label`."""
        series = rf"^tailsift_{name}\{{.*{re.escape(label)}.*\}} (\S+)$"
        return sum(map(float, re.findall(series, self.get("/metrics") or "", re.MULTILINE)))

    @contextmanager
    def watched(self) -> Iterator[list[str]]:
        """Each second, fetches what Prometheus and an open status page do. Yields the answers."""
        stop = Event()
        answers: list[str] = []

        def watch() -> None:
            while not stop.wait(1 if answers else 0.02):
                answers.extend(filter(None, map(self.get, ("/metrics", "/status.json"))))

        thread = Thread(target=watch)
        thread.start()
        try:
            yield answers
        finally:
            stop.set()
            thread.join()


@contextmanager
def daemon(command: Command) -> Iterator[tuple[Process, Listener]]:
    """Starts a `tailsift run` and waits until it is ready. At the end it must stop cleanly."""
    listener = Listener()
    with started("tailsift", [*command, *flags(listener.settings)]) as process:
        process.wait_for("it was ready", listener.is_ready)
        yield process, listener
        process.terminate()


def start_seconds(command: Command) -> float:
    with daemon(command) as (process, _):
        return process.usage().seconds


def wait_until_read(process: Process, listener: Listener, records: int) -> None:
    process.wait_for(
        f"it had read {records:,} records", lambda: listener.metric("records_read_total") >= records
    )
