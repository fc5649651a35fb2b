"""Every destination, and the routing between them."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import SecretStr

from lake_assets.config.loading import Project
from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.alerts import Alert, webhook
from lake_assets.services.alerts.file import FileAlerts
from lake_assets.services.alerts.sns import SnsAlerts
from lake_assets.services.alerts.webhook import WebhookAlerts
from lake_assets.services.connect import Services
from lake_assets_tests.services import faults

HELD = Alert(
    "1", "2026-01-01T00:00:00Z", "orders", "held", "orders: held", "größe.csv\nlake approve"
)


@pytest.fixture
def hook(monkeypatch):
    """A webhook that keeps what it accepts, and first answers with any `statuses`."""
    monkeypatch.setattr(webhook, "PAUSES_SECONDS", (0, 0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            if status == 200:
                server.received.append(body | {"path": self.path})
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.received = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/SECRET"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def topic(cloud, unique_name):
    """A topic, and a function that gives what was published to it."""
    sns, sqs = cloud.client("sns"), cloud.client("sqs")
    arn = sns.create_topic(Name=unique_name)["TopicArn"]
    queue = sqs.create_queue(QueueName=unique_name)["QueueUrl"]
    sns.subscribe(TopicArn=arn, Protocol="sqs", Endpoint=arn.replace(":sns:", ":sqs:"))

    def published():
        messages = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"]
        return [json.loads(message["Body"]) for message in messages]

    return SnsAlerts(cloud, arn), published


def logged(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("kind", ["file", "sns", "webhook"])
def test_every_destination_gets_subject_and_message(kind, request, tmp_path):
    if kind == "file":
        FileAlerts(tmp_path / "a.jsonl").send(HELD)
        received = logged(tmp_path / "a.jsonl")
    elif kind == "sns":
        destination, published = request.getfixturevalue("topic")
        destination.send(HELD)
        received = [{key.lower(): value for key, value in each.items()} for each in published()]
    else:
        hook = request.getfixturevalue("hook")
        WebhookAlerts(SecretStr(hook.url)).send(HELD)
        received = hook.received
    assert [(r["subject"], r["message"]) for r in received] == [(HELD.subject, HELD.message)]


def test_a_line_that_was_cut_off_does_not_spoil_the_file(tmp_path):
    path = tmp_path / "alerts.jsonl"
    path.write_text('{"id": "0"}\n{"id": "1", "ti')
    FileAlerts(path).send(HELD)
    assert [line["id"] for line in logged(path)] == ["0", "1"]


@pytest.fixture
def requests(cloud):
    """Publish requests, caught before they are sent."""
    caught = []
    cloud.client("sns").meta.events.register(
        "provide-client-params.sns.Publish", lambda params, **_: caught.append(params)
    )
    return caught


def test_sns_limits_are_kept_and_the_closing_command_survives(topic, requests):
    message = "\udcff.csv " + "é" * 200_000 + "\nlake approve orders"
    topic[0].send(replace(HELD, subject="a\r\nb\x00 " + "x" * 200, message=message))
    (sent,) = requests
    assert sent["Subject"] == "a b " + "x" * 92 + "..."
    assert 250_000 < len(sent["Message"].encode()) < 262_000
    assert sent["Message"].endswith("é\nlake approve orders")
    assert "MessageDeduplicationId" not in sent


def test_a_fifo_topic_can_tell_a_repeat(cloud, unique_name, requests):
    fifo = SnsAlerts(cloud, f"arn:aws:sns:us-east-1:123456789012:{unique_name}.fifo")
    with pytest.raises(ServiceError, match="run `lake setup`"):
        fifo.send(HELD)
    assert [fifo.prepare(), fifo.prepare()] == [True, False]
    fifo.send(HELD)
    fifo.send(replace(HELD, id="another id"))
    ids = [request["MessageDeduplicationId"] for request in requests]
    assert ids[0] == ids[1] != ids[2]
    assert len({request["MessageGroupId"] for request in requests}) == 1


def test_a_topic_is_reached_in_its_own_region(cloud, unique_name):
    arn = cloud.client("sns", "eu-west-1").create_topic(Name=unique_name)["TopicArn"]
    sent = faults.record(cloud.client("sns", "eu-west-1"))
    SnsAlerts(cloud, arn).send(HELD)
    assert sent == ["Publish"]


def test_a_denied_topic_names_the_permission(topic, cloud):
    faults.refuse(cloud.client("sns"), "Publish", "AuthorizationError", 403)
    with pytest.raises(ServiceError, match=f"need sns:Publish on {topic[0]}"):
        topic[0].send(HELD)


def test_a_file_name_cannot_become_slack_markup(hook):
    name = "<!channel> <http://127.0.0.1|R&D>.csv"
    WebhookAlerts(SecretStr(hook.url)).send(replace(HELD, message=name, files=(name,)))
    (body,) = hook.received
    assert body["text"] == "orders: held\n&lt;!channel&gt; &lt;http://127.0.0.1|R&amp;D&gt;.csv"
    assert (body["mrkdwn"], body["files"]) == (False, [name])


def test_a_webhook_is_tried_again_after_a_passing_failure(hook):
    hook.statuses = [503, 429]
    WebhookAlerts(SecretStr(hook.url)).send(HELD)
    assert len(hook.received) == 1


@pytest.mark.parametrize(
    ("url", "statuses", "error", "text"),
    [
        ("{}", [404], ServiceError, "answered HTTP 404"),
        ("{}", [302], ServiceError, "answered HTTP 302"),
        ("{}", [500] * 3, ServiceError, "answered HTTP 500"),
        (f"{faults.CLOSED_PORT}/SECRET", [], ServiceError, "ConnectionRefusedError"),
        ("{} with a space", [], ConfigError, "not a valid"),
        ("SECRET", [], ConfigError, "not a valid"),
    ],
)
def test_a_failing_webhook_never_shows_its_url(hook, url, statuses, error, text):
    hook.statuses = statuses
    with pytest.raises(error, match=text) as caught:
        WebhookAlerts(SecretStr(url.format(hook.url))).send(HELD)
    assert "SECRET" not in str(caught.value)
    assert caught.value.__context__ is None or caught.value.__suppress_context__


def alerts_of(folder, *destinations):
    (folder / "lake.yaml").write_text(json.dumps({"alerts": destinations}))
    return Services(Project(folder)).alerts


EVENTS = [
    replace(HELD, id="held"),
    replace(HELD, id="held for drift", also=("drift",), owners=("team:sales",)),
    replace(HELD, id="loaded", event="loaded", owners=("team:sales",)),
]


@pytest.mark.parametrize(
    ("settings", "posted", "filed"),
    [
        ({}, "01", "01"),
        ({"events": "drift"}, "1", "01"),
        ({"owners": ["team:sales", "team:ops"]}, "1", "01"),
        ({"events": ["loaded", "held"], "owners": "team:sales"}, "12", "012"),
        ({"owners": "team:ops"}, "", "01"),
    ],
)
def test_routing_by_event_and_owner(tmp_path, hook, settings, posted, filed):
    alerts = alerts_of(tmp_path, {"type": "webhook", "url": hook.url, **settings})
    for alert in EVENTS:
        alerts.send(alert)
    assert [body["id"] for body in hook.received] == [EVENTS[int(n)].id for n in posted]
    lines = logged(tmp_path / "lake" / "alerts.jsonl")
    assert [line["id"] for line in lines] == [EVENTS[int(n)].id for n in filed]


def test_the_file_can_have_a_filter_of_its_own(tmp_path):
    alerts = alerts_of(tmp_path, {"type": "file", "events": "loaded"})
    for alert in EVENTS:
        alerts.send(alert)
    assert [line["id"] for line in logged(tmp_path / "lake" / "alerts.jsonl")] == ["loaded"]


def test_an_outage_loses_nothing_and_repeats_nothing_elsewhere(tmp_path, hook):
    destinations = [{"type": "webhook", "url": f"{hook.url}/{name}"} for name in ("down", "up")]
    for _ in range(2):
        hook.statuses = [500] * 3
        with pytest.raises(ServiceError, match="alert for orders was not sent"):
            alerts_of(tmp_path, *destinations).send(HELD)
    alerts_of(tmp_path, *destinations).send(HELD)
    assert [body["path"] for body in hook.received] == ["/SECRET/up", "/SECRET/down"]
    assert len(logged(tmp_path / "lake" / "alerts.jsonl")) == 1
    assert Services(Project(tmp_path)).ledger.checkpoints("#alerts") == {}


def test_alerts_go_out_while_the_ledger_is_broken(tmp_path, hook):
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake" / "ledger.sqlite").write_text("damaged" * 100)
    alerts_of(tmp_path, {"type": "webhook", "url": hook.url}).send(HELD)
    assert len(hook.received) == 1
