"""What the delaying proxy carries and costs, with five requests of 1 MiB in flight."""

import socket
import time
from statistics import median
from threading import Thread

from ..bench import Bench
from ..proxy import delaying_proxy
from ..report import at_least, figure
from ..servers import free_ports

REQUEST_BYTES = 1 << 20
IN_FLIGHT = 5


def answer(listener: socket.socket, request_bytes: int) -> None:
    """Sends one byte for each request."""
    with listener.accept()[0] as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request = bytearray(request_bytes)
        while connection.recv_into(request, request_bytes, socket.MSG_WAITALL):
            connection.sendall(b".")


def exchange(round_trip: float, size: int, in_flight: int, count: int) -> tuple[list[float], float]:
    """Returns the seconds that each request added, and the proxy's CPU seconds."""
    port, request = free_ports(2), bytes(size)
    with (
        socket.create_server(("127.0.0.1", port + 1)) as listener,
        delaying_proxy(port, port + 1, round_trip) as proxy,
        socket.create_connection(("127.0.0.1", port)) as client,
    ):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Thread(target=answer, args=[listener, size], daemon=True).start()
        seconds: list[float] = []
        for number in range(count + in_flight):
            start = time.perf_counter()
            if number >= in_flight:
                client.recv(1)
            if number < count:
                client.sendall(request)
            seconds.append(time.perf_counter() - start)
        return seconds, proxy.usage().cpu_seconds


def run(_: Bench) -> None:
    # At 20 ms, 5 MiB for each round trip are 262 MB/s.
    for milliseconds, requests, target in ((3, 2000, 300), (20, 500, 235)):
        at, round_trip = f"{milliseconds} ms", milliseconds / 1000
        figure(f"{at}: median round trip in ms", 1000 * median(exchange(round_trip, 1, 1, 50)[0]))
        seconds, cpu_seconds = exchange(round_trip, REQUEST_BYTES, IN_FLIGHT, requests)
        megabytes = requests * REQUEST_BYTES / 1e6
        at_least(f"{at}: MB/s", megabytes / sum(seconds), target)
        figure(f"{at}: cores for 300 MB/s", 300 * cpu_seconds / megabytes)
