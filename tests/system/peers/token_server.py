"""Usage: token_server.py PORT CLIENT_ID CLIENT_SECRET

Grants OAuth client credentials. Its tokens are unsigned, which the test broker accepts.
"""

import json
import sys
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

port, client_id, client_secret = sys.argv[1:]


def encoded(part):
    return urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


class Issuer(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        given = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if given == f"{client_id}:{client_secret}":
            now = int(time.time())
            claims = {"sub": client_id, "iat": now, "exp": now + 3600}
            status, answer = 200, {"access_token": f"{encoded({'alg': 'none'})}.{encoded(claims)}."}
        else:
            # A careless server repeats what it was sent.
            status, answer = 401, {"error": "invalid_client", "error_description": given}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


server = HTTPServer(("127.0.0.1", int(port)), Issuer)
print("listening", file=sys.stderr)
server.serve_forever()
