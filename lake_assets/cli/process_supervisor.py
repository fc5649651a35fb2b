"""Runs a command until standard input closes, then ends it and all that it started.

The pipe closes however its other end dies, so even `kill -9` on `lake dev` leaves nothing behind.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_SECONDS = 10


def supervise(command: list[str]) -> int:
    # A script's `&` ignores SIGINT. Dagster would inherit that, and then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)

    def signal_all(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)

    def end_with_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        signal_all(signal.SIGTERM)  # a run that is told records its own end
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
        signal_all(signal.SIGKILL)

    threading.Thread(target=end_with_input, daemon=True).start()
    code = child.wait()
    signal_all(signal.SIGKILL)
    return code


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
