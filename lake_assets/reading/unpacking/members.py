"""Which files of an archive are a feed's data, and which is its manifest."""

import fnmatch
import glob
import re
from collections import Counter
from collections.abc import Sequence
from posixpath import basename, splitext

from lake_assets.errors import Unreadable, as_setting
from lake_assets.escaping import one_line
from lake_assets.reading.containers import Member
from lake_assets.reading.detection import unwrapped_name
from lake_assets.schema.names import natural_key

_LITTER = re.compile(
    r"(?:^|/)(?:__MACOSX/|(?:\.[^/]*|~\$[^/]*|_SUCCESS|thumbs\.db|desktop\.ini)$)", re.IGNORECASE
)
_NOTES = re.compile(r"read_?me(?:\.\w+)?", re.IGNORECASE)
_MOST_CHOICES = 8


def manifest_name(template: str, delivery: str) -> str:
    """Returns `source.manifest` for a delivery. The stem of `in/a.csv.gz` is `a`."""
    name = basename(delivery)
    return template.replace("{stem}", splitext(unwrapped_name(name))[0]).replace("{name}", name)


def manifest_glob(template: str) -> str:
    """Returns a glob for the manifest of any delivery."""
    return re.sub(r"\{(?:stem|name)\}", "*", glob.escape(template))


def manifests_for(
    members: Sequence[Member], template: str, archive: str, data: Sequence[Member]
) -> list[Member]:
    """Returns the manifest named for the archive, or those for its data, or its only one."""
    found = matching(members, manifest_glob(template))
    for owners in ([archive], [member.name for member in data]):
        names = {manifest_name(template, owner).lower() for owner in owners}
        if own := [member for member in found if basename(member.name).lower() in names]:
            return own
    return found if len(found) == 1 else []


def matching(members: Sequence[Member], pattern: str) -> list[Member]:
    """Returns, in name order, the members whose name or path matches a glob, in any case."""
    matches = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
    found = [
        member
        for member in members
        if (matches(basename(member.name)) or matches(member.name.removeprefix("./")))
        and not _LITTER.search(member.name)
    ]
    for name, count in Counter(member.name for member in found).items():
        if count > 1:
            raise Unreadable(f"it holds {count} files called {one_line(name)}; ask for it again")
    return sorted(found, key=lambda member: natural_key(member.name))


def is_readme(name: str) -> bool:
    return bool(_NOTES.fullmatch(basename(name)))


def data_matching(members: Sequence[Member], pattern: str) -> list[Member]:
    """Returns the members that match a glob. A README is one only if nothing else is."""
    files = matching(members, pattern)
    return [file for file in files if not is_readme(file.name)] or files


def only_data_file(members: Sequence[Member], unmatched: str | None) -> Member:
    """Returns the one data file, where `source.member` is not set or is `unmatched`."""
    files = data_matching(members, "*")
    if not files:
        raise Unreadable("the archive holds no data file")
    # The glob may yet match inside another container.
    if len(files) == 1 and (not unmatched or unwrapped_name(files[0].name) != files[0].name):
        return files[0]
    choices = " or ".join(
        as_setting("source.member", glob.escape(file.name)) for file in files[:_MOST_CHOICES]
    )
    cause = (
        f"none of its files matches `{unmatched}`"
        if unmatched
        else f"it holds {len(files):,} files"
    )
    raise Unreadable(
        one_line(f"{cause}; choose with {choices}, or with a glob that takes several as one table")
    )
