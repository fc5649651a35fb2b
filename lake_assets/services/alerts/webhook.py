"""Alerts as a JSON POST that Slack and its kin display. The URL is a secret, and never shown."""

import html
import json
import time
import urllib.request
from dataclasses import asdict
from http.client import HTTPException, InvalidURL
from urllib.error import HTTPError

from pydantic import SecretStr

from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.alerts import Alert, truncate_middle

PAUSES_SECONDS = (0.0, 0.5, 2.0)
_TIMEOUT_SECONDS = 10
_MAX_TEXT_BYTES = 7000  # escaping can make it five times as long, and Slack takes 40,000
_BAD_URL = "A webhook's `url` is not a valid http:// or https:// address."


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, and the alert would be lost without a word."""

    def redirect_request(self, *_: object) -> None:
        return None


class WebhookAlerts:
    """`Alerts` that are posted to a URL."""

    def __init__(self, url: SecretStr) -> None:
        self._url = url

    def __str__(self) -> str:
        return "webhook"

    def send(self, alert: Alert) -> None:
        self.check()
        text = truncate_middle(f"{alert.subject}\n{alert.message}", _MAX_TEXT_BYTES)
        # Escaping stops mentions and links in a file's name; `mrkdwn` stops the rest.
        shown = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
        body = json.dumps(shown | asdict(alert)).encode()
        for pause in PAUSES_SECONDS:
            time.sleep(pause)
            try:
                return self._post(body)
            except HTTPError as error:
                error.close()
                failure = f"answered HTTP {error.code}"
                if error.code < 500 and error.code != 429:
                    break
            except (ValueError, InvalidURL):
                raise ConfigError(_BAD_URL) from None
            except (OSError, HTTPException) as error:
                cause = getattr(error, "reason", error)
                failure = f"cannot be reached ({type(cause).__name__})"
        raise ServiceError(f"The webhook {failure}.")

    def check(self) -> None:
        if not self._url.get_secret_value().startswith(("http://", "https://")):
            raise ConfigError(_BAD_URL)

    def _post(self, body: bytes) -> None:
        headers = {"Content-Type": "application/json", "User-Agent": "lake-assets"}
        request = urllib.request.Request(self._url.get_secret_value(), body, headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
