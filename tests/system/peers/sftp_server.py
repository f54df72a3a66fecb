"""Usage: sftp_server.py FOLDER PORT METHOD PASSWORD

Serves FOLDER with asyncssh. METHOD is `password` or `keyboard-interactive`. The log has the host
key's fingerprint, and a line for each password that is tried. Reads come back short, as they may.
A rename sets the time of the file, as it does on a server in front of a bucket.
"""

import asyncio
import os
import sys

import asyncssh

folder, port, method, password = sys.argv[1:]
MAX_READ_BYTES = 10_007


def log(line):
    print(line, file=sys.stderr, flush=True)


class Server(asyncssh.SSHServer):
    def password_auth_supported(self):
        return method == "password"

    def validate_password(self, username, given):
        log("a password was tried")
        return (username, given) == ("partner@example.com", password)

    def kbdint_auth_supported(self):
        return method == "keyboard-interactive"

    def get_kbdint_challenge(self, username, language, submethods):
        return "", "Welcome", "", []

    def validate_kbdint_response(self, username, responses):
        if not responses:
            return "", "", "", [("Password: ", False)]
        return self.validate_password(username, *responses)


class Files(asyncssh.SFTPServer):
    def __init__(self, channel):
        super().__init__(channel, chroot=folder)

    def read(self, file, offset, size):
        return super().read(file, offset, min(size, MAX_READ_BYTES))

    def rename(self, old, new):
        super().rename(old, new)
        os.utime(self.map_path(new))


async def main():
    key = asyncssh.generate_private_key("ssh-rsa")
    server = await asyncssh.listen(
        "127.0.0.1", int(port), server_factory=Server, server_host_keys=[key], sftp_factory=Files
    )
    log(f"host key {key.get_fingerprint()} is listening")
    await server.wait_closed()


asyncio.run(main())
