"""`lake dev` as a process, and ways to wait for it."""

import json
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.2)
    return result


def graphql(port, query):
    """None while the server is not up."""
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, 60)) as server:
        body = json.dumps({"query": query})
        server.request("POST", "/graphql", body, {"Content-Type": "application/json"})
        return json.load(server.getresponse())["data"]
    return None


def processes_naming(text):
    """Each of Dagster's servers has its home in its arguments."""
    listing = subprocess.check_output(["ps", "-eww", "-o", "pid,args"], text=True)
    return [line for line in listing.splitlines() if text in line]


def finished_runs(port, job):
    only = f'{{pipelineName: "{job}", statuses: [SUCCESS, FAILURE]}}'
    query = f"{{ runsOrError(filter: {only}) {{ ... on Runs {{ results {{ status }} }} }} }}"
    return [run["status"] for run in reversed(graphql(port, query)["runsOrError"]["results"])]


@contextmanager
def lake_dev(project, program=(sys.executable, "-m", "lake_assets")):
    port, log = free_port(), project.with_name("dev.log")
    command = [*program, "dev", "--port", str(port)]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=project, stdout=output, stderr=output) as process,
    ):
        try:
            wait_for(lambda: process.poll() is not None or "Dagster is up" in log.read_text())
            assert process.poll() is None
            yield process, port
        finally:
            process.terminate()
            for each in (log, *project.glob(".lake/dagster/dev.log")):
                print(each.read_text()[-5000:])  # shown if the test fails
