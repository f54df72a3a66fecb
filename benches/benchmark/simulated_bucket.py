"""Just enough of S3 to list any number of identical objects, which no disk has to hold."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

PAGE_KEYS = 1000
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

    def page(self, after: str) -> bytes:
        digits = re.search(r"\d{9}", after)
        first = int(digits[0]) + 1 if digits else 0
        numbers = range(first, min(first + PAGE_KEYS, self.objects))
        self.keys_listed += len(numbers)
        facts = (
            f"<Size>{len(self.content)}</Size><ETag>{ETAG}</ETag>"
            "<LastModified>2026-01-01T00:00:00.000Z</LastModified>"
        )
        page = "".join(
            f"<Contents><Key>{key(number)}</Key>{facts}</Contents>" for number in numbers
        )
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
