"""Usage: guarded_registry.py PORT CERTIFICATES REGISTRY AUTHORIZATION...

Stands before a registry, and demands TLS, a client certificate and an Authorization header.
"""

import http.client
import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

port, certificates, registry, *authorizations = sys.argv[1:]
registry = urlsplit(registry)


class Guard(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, answer = 401, b'{"error_code": 401, "message": "Unauthorized"}'
        if self.headers["Authorization"] in authorizations:
            upstream = http.client.HTTPConnection(registry.netloc)
            upstream.request("POST", registry.path + self.path, body, dict(self.headers))
            response = upstream.getresponse()
            status, answer = response.status, response.read()
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)


tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=f"{certificates}/ca.pem")
tls.load_cert_chain(f"{certificates}/server.pem", f"{certificates}/server.key")
tls.verify_mode = ssl.CERT_REQUIRED
server = HTTPServer(("127.0.0.1", int(port)), Guard)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
