"""How much more memory this process may take."""

import os
import resource
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")
_PAGE = resource.getpagesize()
# By controller, of which version 2 names none: the file with the limit, and the statistic of use.
_CONTROLLERS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def memory_left() -> int:
    """Bytes, under the tightest of the machine's memory, a cgroup, `ulimit -v` and `ulimit -d`."""
    sizes = [int(pages) * _PAGE for pages in _words(_PROCESS / "statm")] or [0] * 6
    mapped, resident, data = sizes[0], sizes[1], sizes[5]
    left = [os.sysconf("SC_PHYS_PAGES") * _PAGE - resident]
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left.append(cap - used)
    for cap, folder, statistic in _cgroup_caps(_PROCESS, _CGROUPS):
        words = _words(folder / "memory.stat")
        left.append(
            cap - int(words[words.index(statistic) + 1] if statistic in words else resident)
        )
    return max(min(left), 0)


@cache
def _cgroup_caps(process: Path, root: Path) -> list[tuple[int, Path, str]]:
    """The limit of the process's cgroup, and of each above it, with where to read its use."""
    caps = []
    for line in _words(process / "cgroup"):
        controller, _, path = line.partition(":")[2].partition(":")
        if controller not in _CONTROLLERS:
            continue
        limit_file, statistic = _CONTROLLERS[controller]
        own = Path(path.lstrip("/"))
        for folder in (root / controller / group for group in (own, *own.parents)):
            limits = filter(str.isdecimal, _words(folder / limit_file))
            caps += [(int(limit), folder, statistic) for limit in limits]
    return caps


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
