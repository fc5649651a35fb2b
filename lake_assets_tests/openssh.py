"""A real OpenSSH server on 127.0.0.1, behind a relay that can cut a connection."""

import getpass
import os
import select
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

SSHD = "/usr/sbin/sshd"


def make_key(path, passphrase=""):
    """Returns the public key, as a line of `known_hosts` or `authorized_keys` has it."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        server, sent = self.server, 0
        server.logins += 1
        ours, theirs = socket.socketpair()
        with theirs:  # as inetd does, so the server needs no port of its own
            command = [SSHD, "-i", "-f", server.home / "sshd_config", "-h", server.host_key]
            sshd = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL)
        with sshd, ours, suppress(OSError):
            while True:
                source = select.select([ours, self.request], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                sent += len(data) * (source is ours)
                if server.midway and sent > 500_000:
                    act, server.midway = server.midway, None
                    act()
                (self.request if source is ours else ours).sendall(data)


class OpenSsh(socketserver.ThreadingTCPServer):
    """Serves `folder`. `midway` is called once, half a megabyte into a connection."""

    daemon_threads = True

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.home, self.folder, self.host_key = home, home / "out", home / "host"
        self.logins, self.midway, self.port = 0, None, self.server_address[1]
        self.folder.mkdir(parents=True)
        (home / "known_hosts").write_text(f"[127.0.0.1]:{self.port} {make_key(self.host_key)}")
        make_key(home / "user")
        self.configure()

    def configure(self, sftp_options=""):
        (self.home / "sshd_config").write_text(
            f"AuthorizedKeysFile {self.home}/user.pub\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKexAlgorithms curve25519-sha256\nDisableForwarding yes\n"
            f"Subsystem sftp internal-sftp\nForceCommand internal-sftp {sftp_options}\n"
        )

    @property
    def settings(self):
        return {
            "url": f"sftp://{getpass.getuser()}@127.0.0.1:{self.port}{self.folder}",
            "private_key_path": str(self.home / "user"),
            "known_hosts": str(self.home / "known_hosts"),
        }

    def put(self, name, content, age=3600):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (time.time() - age,) * 2)
        return path

    @property
    def names(self):
        return sorted(os.listdir(self.folder))


@contextmanager
def openssh(home):
    assert os.path.exists(SSHD), "These tests need OpenSSH: apt-get install openssh-server"
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # the system's service would have made it
    with OpenSsh(home) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
