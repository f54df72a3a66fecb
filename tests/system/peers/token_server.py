"""Usage: token_server.py PORT CLIENT_ID CLIENT_SECRET LIFETIME_SECONDS [CERTIFICATE_AND_KEY]

Grants OAuth tokens at /token, for the scope "kafka write", and logs "issued" for each. It takes
client credentials, or the secret as an assertion. /moved redirects to /token. The tokens are
unsigned, which the test broker accepts.
"""

import json
import ssl
import sys
import time
from base64 import b64decode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

port, client_id, client_secret, lifetime, *certificate = sys.argv[1:]


def encoded(part):
    return urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")


class Issuer(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            given = f"{client_id}:{form['assertion']}"
        else:
            given = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if self.path == "/moved":
            status, answer = 307, {}
        elif given != f"{client_id}:{client_secret}":
            # A careless server repeats what it was sent.
            status, answer = 401, {"error": "invalid_client", "error_description": given}
        elif form.get("scope") != "kafka write":
            status, answer = 400, {"error": "invalid_scope"}
        else:
            now = int(time.time())
            claims = {"sub": client_id, "iat": now, "exp": now + int(lifetime)}
            status, answer = 200, {"access_token": f"{encoded({'alg': 'none'})}.{encoded(claims)}."}
            print("issued", file=sys.stderr)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(json.dumps(answer))))
        self.send_header("Location", "/token")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


server = HTTPServer(("127.0.0.1", int(port)), Issuer)
if certificate:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", file=sys.stderr)
server.serve_forever()
