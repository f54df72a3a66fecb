"""A TCP proxy on loopback that adds a round trip's delay and does not limit bandwidth."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

CHUNK_BYTES = 1 << 20


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    clock = asyncio.get_running_loop().time
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(ConnectionError):
            while chunk := await reader.read(CHUNK_BYTES):
                under_way.put_nowait((clock() + delay, chunk))
        under_way.put_nowait((clock() + delay, b""))

    async def deliver() -> None:
        while True:
            due, chunk = await under_way.get()
            await asyncio.sleep(due - clock())
            if not chunk or writer.is_closing():
                return
            writer.write(chunk)

    try:
        await asyncio.gather(receive(), deliver())
    finally:
        writer.close()


@contextmanager
def delaying_proxy(port: int, target_port: int, round_trip: float) -> Iterator[None]:
    listener = socket.create_server(("127.0.0.1", port))
    stop = asyncio.Event()

    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        # asyncio turns Nagle's algorithm off only for sockets that it made itself.
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection(
                "127.0.0.1", target_port, limit=CHUNK_BYTES
            )
            await asyncio.gather(
                _relay(from_client, to_server, round_trip / 2),
                _relay(from_server, to_client, round_trip / 2),
            )

    async def serve() -> None:
        server = await asyncio.start_server(connect, sock=listener, limit=CHUNK_BYTES)
        await stop.wait()
        server.close()

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        thread = Thread(target=runner.run, args=[serve()])
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
