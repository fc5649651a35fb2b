"""Alerts to an SNS topic, written to be read as e-mail."""

import hashlib
import re

from lake_assets.errors import ConfigError
from lake_assets.services.alerts import Alert, truncate_middle
from lake_assets.services.aws.clients import Api, Aws
from lake_assets.services.aws.failures import MISSING, suppress_codes

_ARN = re.compile(r"arn:[\w-]+:sns:([a-z0-9-]+):\d{12}:([\w-]+(?:\.fifo)?)")
_MAX_SUBJECT = 99
_MAX_MESSAGE_BYTES = 260_000  # of 262,144, which the attributes share


class SnsAlerts:
    """`Alerts` that are published to an SNS topic."""

    def __init__(self, aws: Aws, topic_arn: str) -> None:
        self._aws = aws
        self._arn = topic_arn

    def __str__(self) -> str:
        return self._arn

    def send(self, alert: Alert) -> None:
        attributes = {"feed": alert.feed, "event": alert.event}
        request = {
            "Subject": _subject(alert.subject or alert.event),
            "Message": truncate_middle(alert.message or alert.subject, _MAX_MESSAGE_BYTES),
            "MessageAttributes": {
                name: {"DataType": "String", "StringValue": value}
                for name, value in attributes.items()
                if value
            },
        }
        if self._arn.endswith(".fifo"):  # digests, as the ids allow few characters
            request["MessageGroupId"] = _digest(alert.feed)
            request["MessageDeduplicationId"] = _digest(f"{alert.feed} {alert.id}")
        self._api().call("Publish", self._arn, TopicArn=self._arn, **request)

    def check(self) -> None:
        self._api().call("GetTopicAttributes", self._arn, TopicArn=self._arn)

    def prepare(self) -> bool:
        """Makes the topic if it is missing, and says whether it did."""
        with suppress_codes(*MISSING):
            self.check()
            return False
        name = self._arn.rpartition(":")[2]
        kind = {"FifoTopic": "true"} if name.endswith(".fifo") else {}
        made = self._api().call("CreateTopic", self._arn, Name=name, Attributes=kind)["TopicArn"]
        if made != self._arn:
            raise ConfigError(f"These credentials are for another account: they made {made}.")
        return True

    def _api(self) -> Api:
        # Checked on use, so that a mistake here does not stop the other destinations.
        if not (parts := _ARN.fullmatch(self._arn)):
            raise ConfigError(
                f"`{self._arn}` is not a topic's ARN, such as "
                "arn:aws:sns:us-east-1:123456789012:lake."
            )
        return Api(self._aws, "sns", parts[1])


def _subject(text: str) -> str:
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split()) or "Alert"
    return line if len(line) <= _MAX_SUBJECT else f"{line[: _MAX_SUBJECT - 3]}..."


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()
