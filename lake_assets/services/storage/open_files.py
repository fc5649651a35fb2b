"""Asks Linux whether a local file is open for writing."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

# These refuse every lease, or know nothing of writers on other machines.
_SHARED = ("nfs", "cifs", "smb", "9p", "fuse", "virtiofs", "ceph", "lustre", "gfs", "ocfs", "afs")


def is_open_for_writing(path: Path) -> bool | None:
    """Returns None where it cannot be told: another system, a network share or another's file."""
    if sys.platform != "linux":
        return None
    try:
        with path.open("rb", buffering=0) as file:
            if _is_shared(os.fstat(file.fileno()).st_dev):
                return None
            # A writer that comes during the lease signals its holder, by default fatally.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    except OSError:
        return None
    return False


@cache
def _is_shared(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
            if mount.split()[2] == number:
                return mount.partition(" - ")[2].startswith(_SHARED)
    return False
