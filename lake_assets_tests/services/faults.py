"""Failures of AWS that moto cannot produce, injected below the SDK's own retries."""

import io
import json

from botocore.awsrequest import AWSResponse
from botocore.exceptions import ConnectionClosedError
from botocore.httpsession import URLLib3Session
from urllib3 import HTTPResponse

CLOSED_PORT = "http://127.0.0.1:9"


def record(client):
    """A list that gains the name of each request sent."""
    sent = []
    client.meta.events.register(
        "before-send", lambda event_name, **_: sent.append(event_name.rpartition(".")[2])
    )
    return sent


def _on(client, operation, handler):
    service = client.meta.service_model.service_id.hyphenize()
    client.meta.events.register(f"before-send.{service}.{operation}", handler)


def refuse(client, operation, code, status=400, times=10**6, message="", after=0):
    """Lets `after` requests through, and answers the next `times` with an error."""
    turns = iter(range(10**7))
    headers = {"x-amzn-query-error": f"{code};Sender"}
    protocol = client.meta.service_model.resolved_protocol
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    if protocol == "query":
        body = f"<ErrorResponse>{body}</ErrorResponse>"
    elif protocol == "json":
        body = json.dumps({"__type": code, "message": message})

    def answer(request, **_):
        if after <= next(turns) < after + times:
            raw = HTTPResponse(io.BytesIO(body.encode()), preload_content=False)
            return AWSResponse(request.url, status, headers, raw)
        return None

    _on(client, operation, answer)


def lose_answer(client, operation):
    """The next request takes effect, but its answer never arrives, so the SDK sends it again."""
    pending = [True]

    def send_and_forget(request, **_):
        if pending:
            pending.clear()
            assert URLLib3Session().send(request).status_code == 200
            raise ConnectionClosedError(endpoint_url=request.url)

    _on(client, operation, send_and_forget)


def cut_download(client, after_bytes):
    """The next download's connection closes early."""
    pending = [True]

    def send_half(request, **_):
        if not pending:
            return None
        pending.clear()
        whole = URLLib3Session().send(request)
        raw = HTTPResponse(io.BytesIO(whole.content[:after_bytes]), preload_content=False)
        return AWSResponse(request.url, whole.status_code, whole.headers, raw)

    _on(client, "GetObject", send_half)
