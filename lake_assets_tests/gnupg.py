"""Keys and messages that the real `gpg` makes, in a home of its own."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager

PASSPHRASE = "correct horse 9"


class Gnupg:
    """Has the keys `ours`, `locked` (with a passphrase), `acme` and `stranger`."""

    def __init__(self, home):
        self.home = home
        for name in ("ours", "acme", "stranger"):
            self.make_key(name)
        self.make_key("locked", "--passphrase", PASSPHRASE)

    def run(self, *arguments, input=b""):
        command = ["gpg", "--homedir", self.home, "--batch", "--pinentry-mode", "loopback"]
        command += ["--disable-dirmngr", "--trust-model", "always", "--passphrase", ""]
        done = subprocess.run([*command, *arguments], input=input, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def make_key(self, name, *options, algorithm="future-default", expires="never"):
        self.run(*options, "--quick-generate-key", name, algorithm, "default", expires)

    def private_key(self, name):
        return self.run("--passphrase", PASSPHRASE, "--armor", "--export-secret-keys", f"={name}")

    def public_key(self, name):
        return self.run("--armor", "--export", f"={name}")

    def encrypt(self, data, *options, to="ours", signer=None):
        signing = ["--sign", "--local-user", f"={signer}"] if signer else []
        return self.run(*options, *signing, "--recipient", f"={to}", "--encrypt", input=data)

    def write_keys(self, folder, ours="ours", sender="acme"):
        """Returns the `decrypt` settings for the key files that it writes."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "ours.asc").write_bytes(self.private_key(ours))
        (folder / "sender.asc").write_bytes(self.public_key(sender))
        return {"key_path": str(folder / "ours.asc"), "signed_by": str(folder / "sender.asc")}


@contextmanager
def gnupg():
    assert shutil.which("gpg"), "These tests need GnuPG: apt-get install gnupg"
    with tempfile.TemporaryDirectory() as home:  # short, since the agent's socket is in it
        with open(f"{home}/gpg-agent.conf", "w") as file:
            file.write("s2k-count 65536\n")  # a quick passphrase
        try:
            yield Gnupg(home)
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=False)
