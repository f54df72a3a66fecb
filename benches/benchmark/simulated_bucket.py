"""Just enough of S3 to list any number of identical objects, which no disk has to hold."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

NAME = "simulated"
PAGE_KEYS = 1000
QUIET_SECONDS = 3
ETAG = '"9b2cf535f27731c974343645a3985328"'


def key(number: int) -> str:
    return f"exports/part-{number:09}.csv"


@dataclass
class SimulatedBucket:
    content: bytes
    objects: int = 1
    port: int = 0
    keys_listed: int = 0
    downloads: int = 0
    page_seconds: float = 0
    _first_keys: list[str] = field(default_factory=list)
    _last_page: float = 0

    def add_first(self) -> str:
        """Adds an object whose key sorts before all others, and returns the key."""
        self._first_keys.insert(0, f"exports/new-{9999 - len(self._first_keys)}.csv")
        return self._first_keys[0]

    def is_quiet(self) -> bool:
        """Whether no full listing is under way."""
        return time.monotonic() - self._last_page > QUIET_SECONDS

    def page(self, after: str) -> bytes:
        time.sleep(self.page_seconds)
        digits = re.search(r"\d{9}", after)
        first = int(digits[0]) + 1 if digits else 0
        numbers = range(first, min(first + PAGE_KEYS, self.objects))
        self.keys_listed += len(numbers)
        if numbers:
            self._last_page = time.monotonic()
        keys = [*([] if after else self._first_keys), *map(key, numbers)]
        facts = (
            f"<Size>{len(self.content)}</Size><ETag>{ETAG}</ETag>"
            "<LastModified>2026-01-01T00:00:00.000Z</LastModified>"
        )
        page = "".join(f"<Contents><Key>{each}</Key>{facts}</Contents>" for each in keys)
        if numbers.stop < self.objects:
            page += "<IsTruncated>true</IsTruncated>"
            page += f"<NextContinuationToken>{key(numbers[-1])}</NextContinuationToken>"
        return f"<ListBucketResult>{page}</ListBucketResult>".encode()


@contextmanager
def simulated_bucket(content: bytes) -> Iterator[SimulatedBucket]:
    bucket = SimulatedBucket(content)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            if "list-type" in query:
                page = bucket.page(query.get("continuation-token") or query.get("start-after", ""))
                self.answer(200, page, {})
                return
            bucket.downloads += self.command == "GET"
            headers = {"ETag": ETAG, "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
            if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
                first, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
                headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
                self.answer(206, content[first : last + 1], headers)
            else:
                self.answer(200, content, headers)

        do_HEAD = do_GET

        def answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        bucket.port = server.server_port
        Thread(target=server.serve_forever).start()
        try:
            yield bucket
        finally:
            server.shutdown()
