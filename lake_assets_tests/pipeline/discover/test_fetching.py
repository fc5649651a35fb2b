"""`source.fetch`, against a real OpenSSH server."""

import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import asyncssh
import pytest
from anyio.from_thread import start_blocking_portal

from lake_assets.pipeline.discover import fetching
from lake_assets.services import sftp as sftp_service
from lake_assets_tests.openssh import make_key

LARGE = "n,text\n" + f"1,{'x' * 997}\n" * 6000


def feed(box, server, name="f", source=None, top=None, **fetch):
    settings = {"source": {"fetch": server.settings | fetch, **(source or {})}, **(top or {})}
    box.feed(name, json.dumps(settings))


def landed(box, name="f"):
    return [file.name for file in box.services().store(box.context(name).feed.source).list()]


def test_finished_files_come_once_and_nothing_is_deleted(box, sftp):
    feed(box, sftp, source={"pattern": "*.csv", "archive": "done"})
    for name in ("a.csv", "sub/b é.csv", "c.csv.part", ".d.csv", "e.txt"):
        sftp.put(name, f"n\r\n{len(name)}\r\n")
    box.lake("run", "--dry-run")
    assert sftp.logins == 0
    assert "has 2 files for it" in box.lake("doctor").output
    assert landed(box) == []
    box.lake("run")
    assert (box.root / "done/sub/b é.csv").read_bytes() == b"n\r\n11\r\n"
    shutil.rmtree(box.root / "done")
    for path in (box.root / "lake").glob("ledger*"):
        path.unlink()
    box.lake("recover", "--yes")
    assert "nothing new" in box.lake("run").output
    assert landed(box) == [] and not (box.root / "done").exists()
    assert box.rows("f", "n") == [(11,), (5,)]
    assert len(sftp.names) == 5


def test_a_file_that_is_still_uploading_waits_and_is_not_overtaken(box, sftp, monkeypatch):
    feed(box, sftp, top={"load": "upsert", "key": "n"})
    sftp.put("1.csv", "n\n1\n", age=5)
    sftp.put("2.csv", "n\n2\n")
    assert "a later run will fetch 1.csv and 1 more" in box.lake("run").output
    # Where the server's clock is behind, the file looks old, but grows between two looks.
    sftp.put("1.csv", "n\n1\n")
    clock = SimpleNamespace(
        monotonic=time.monotonic, sleep=lambda _: sftp.put("1.csv", "n\n1\n3\n")
    )
    with monkeypatch.context() as patch:
        patch.setattr(fetching, "time", clock)
        box.lake("run")
    assert landed(box) == []
    box.lake("run")
    assert box.rows("f", "n") == [(1,), (2,), (3,)]


def test_a_file_that_is_dated_ahead_settles_by_our_clock(box, sftp, monkeypatch):
    feed(box, sftp)
    sftp.put("a.csv", "n\n1\n", age=-7200)
    assert not box.catch_up("f")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 61)
    assert box.catch_up("f")["a.csv"].state == "loaded"


def cut():
    raise ConnectionResetError


def test_a_listing_too_long_for_a_sensor_is_left_to_a_run(box, sftp, monkeypatch):
    feed(box, sftp)
    ctx = box.context("f")
    assert not fetching.work_on_server(ctx, ctx.settings.source.fetch)
    monkeypatch.setattr(fetching, "LIST_SECONDS", 1e-6)
    assert fetching.work_on_server(ctx, ctx.settings.source.fetch)
    assert not box.alerts()


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_broken_copy_leaves_nothing_and_the_next_run_mends_it(box, sftp, request, on_s3):
    if on_s3:
        box.configure(landing=f"s3://{request.getfixturevalue('bucket')}/in")
    feed(box, sftp, delete=True)
    sftp.put("a.csv", "n,text\n0,x\n")
    sftp.put("b.csv", LARGE)
    sftp.midway = cut
    assert "b.csv: the connection was lost" in box.lake("run", code=3).output
    assert (landed(box), box.states("f")) == (["a.csv"], [("a.csv", "loaded")])
    assert len(box.alerts("run_failed")) == 1

    sftp.midway = lambda: sftp.put("b.csv", LARGE.replace("1,", "2,"), age=3000)
    box.lake("run")
    assert (landed(box), sftp.names) == (["a.csv"], ["b.csv"])
    box.lake("run")
    assert box.delta("f")["n"].sum() == 12000
    assert sftp.names == []


def test_only_the_recorded_host_key_is_accepted(box, sftp):
    feed(box, sftp)
    sftp.put("a.csv", "n\n1\n")
    box.drop("f/landed.csv", "n\n2\n")
    sftp.host_key = sftp.home / "another"
    make_key(sftp.host_key)
    for _ in range(2):
        assert "its host key is not one that" in box.lake("run", code=3).output
    assert box.rows("f", "n") == [(2,)]
    assert len(box.alerts("run_failed")) == 1
    (sftp.home / "known_hosts").write_text("")
    assert "ssh-keyscan" in box.lake("doctor", code=3).output
    (sftp.home / "known_hosts").unlink()
    advice = str(fetching.fetch(box.context("f")).failure)
    box.lake("run", code=2)
    subprocess.run(advice[advice.index("ssh-keyscan") :], shell=True, check=True)
    box.lake("run")
    assert box.rows("f", "n") == [(1,), (2,)]


def test_a_replaced_file_is_a_new_version_and_overwrites_no_unread_one(box, sftp):
    feed(box, sftp, source={"overwrites": "append"})
    sftp.put("a.csv", "n\n1\n")
    fetching.fetch(box.context("f"))  # a run that died before it loaded anything
    sftp.put("a.csv", "n\n2\n", age=3000)
    box.lake("run")
    assert box.rows("f", "n") == [(1,)]
    box.lake("run")
    assert box.rows("f", "n") == [(1,), (2,)]


def test_delete_takes_only_bytes_that_every_feed_has(box, sftp):
    feed(box, sftp, source={"overwrites": "append"}, delete=True)
    feed(box, sftp, "g")
    path = sftp.put("a.csv", "n\n1\n")
    box.lake("run", "f")
    assert sftp.names == ["a.csv"]
    box.lake("run", "g")
    modified = path.stat().st_mtime
    os.utime(sftp.put("a.csv", "n\n2\n"), (modified, modified))
    sftp.put("may_resume.csv", "n\n3\n", age=90)
    box.lake("run")
    assert sftp.names == ["a.csv", "may_resume.csv"]
    sftp.configure("-P remove")
    assert "Cannot delete" in box.lake("run", "f", code=3).output
    assert box.rows("f", "n") == [(1,), (2,), (3,)]
    sftp.configure()
    box.lake("run", "f")
    assert sftp.names == ["may_resume.csv"]


def test_feeds_that_share_a_folder_copy_each_file_once(box, sftp, monkeypatch):
    for name in "fg":
        feed(box, sftp, name, source={"path": "landing/both"})
    sftp.put("a.csv", "n\n1\n")
    opened, real = [], sftp_service.SftpFolder.open
    monkeypatch.setattr(sftp_service.SftpFolder, "open", lambda *a: opened.append(a) or real(*a))
    with ThreadPoolExecutor() as pool:
        list(pool.map(box.catch_up, "ffg"))
    assert len(opened) == 1
    assert box.rows("f", "n") == box.rows("g", "n") == [(1,)]


def test_manifests_and_markers_come_with_their_files(box, sftp):
    feed(box, sftp, source={"pattern": "*.csv", "manifest": "{stem}.ctl"}, delete=True)
    sftp.put("a.csv", "n\n1\n")
    sftp.put("someone_elses.ctl", "rows\n1\n")
    sftp.put("job/part-00000.csv", "n\n2\n")
    sftp.put("job/part-00001.csv", "n\n3\n", age=0)
    sftp.put("job/_SUCCESS", "")
    sftp.put("job.ctl", "rows\n2\n")
    assert not box.catch_up("f")
    assert landed(box) == ["a.csv", "job/part-00000.csv"]
    sftp.put("a.ctl", "rows\n1\n")
    sftp.put("job/part-00001.csv", "n\n3\n")
    box.lake("run")
    assert box.rows("f", "n") == [(1,), (2,), (3,)]
    assert sftp.names == ["job", "someone_elses.ctl"]


@contextmanager
def odd_server(sftp, names):
    """Takes a password, which sshd would check against the system's users, and lists `names`."""

    class Login(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return password == "open sesame"

    class Files(asyncssh.SFTPServer):
        async def scandir(self, path):
            for name in names:
                attributes = asyncssh.SFTPAttrs.from_local((sftp.folder / "a.csv").stat())
                yield asyncssh.SFTPName(name, attrs=attributes)

    async def listen():
        options = {"server_host_keys": [sftp.host_key], "sftp_factory": Files, "gss_host": None}
        return await asyncssh.create_server(Login, "127.0.0.1", 0, **options)

    with start_blocking_portal() as portal:
        server = portal.call(listen)
        port, hosts = str(server.get_port()), sftp.home / "known_hosts"
        hosts.write_text(hosts.read_text().replace(f"]:{sftp.port}", f"]:{port}"))
        url = f"sftp://u@127.0.0.1:{port}{sftp.folder}"
        yield SimpleNamespace(settings={"url": url, "known_hosts": str(hosts)})
        portal.call(server.close)


def test_a_password_logs_in_and_no_name_leads_out_of_the_folder(box, sftp):
    sftp.put("a.csv", "n\n1\n")
    with odd_server(sftp, [b"../out/a.csv", b"/a.csv", b"\xff\x1b[2J.csv", b"a.csv"]) as server:
        feed(box, server, password="wrong guess")
        assert "refused the user's key or password" in box.lake("run", code=3).output
        feed(box, server, password="open sesame")
        output = box.lake("run", code=3).output
    assert output.count("not a plain UTF-8 name") == 3 and "\x1b[2J" not in output
    assert [path.name for path in (box.root / "landing").rglob("*")] == ["f", "a.csv"]
    assert box.rows("f", "n") == [(1,)]
    assert box.files_holding("open sesame", "wrong guess") == ["feeds/f.yaml"]


def test_a_silent_server_times_out(box, sftp, monkeypatch):
    monkeypatch.setattr(sftp_service, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        feed(box, sftp, url=f"sftp://u@127.0.0.1:{silent.getsockname()[1]}/out")
        assert "did not answer in time" in box.lake("run", code=3).output


def test_mistakes_in_the_settings_are_named(box, sftp):
    (sftp.home / "user").unlink()
    make_key(sftp.home / "user", "hunter2")
    for settings, code, message in [
        ({"url": "sftp://u:hunter2@127.0.0.1/out"}, 2, "give the password as `password`"),
        ({"url": "ftp://u@127.0.0.1/out"}, 2, "give a URL such as"),
        ({"private_key_path": None}, 2, "needs `private_key_path` or `password`"),
        ({}, 2, "`private_key_password` does not open it"),
        ({"private_key_password": "hunter2", "url": sftp.settings["url"] + "x"}, 3, "No such file"),
    ]:
        feed(box, sftp, **settings)
        output = box.lake("run", code=code).output
        assert message in output and "hunter2" not in output
