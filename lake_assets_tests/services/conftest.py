import pytest
from botocore.retries.standard import ExponentialBackoff

from lake_assets.services.aws import batches
from lake_assets.services.aws.clients import Aws


@pytest.fixture(scope="session")
def _warm_session(aws):
    """Loading a service's model is most of the cost of a client."""
    return Aws(aws).session()


@pytest.fixture
def cloud(aws, _warm_session, monkeypatch):
    """Clients of this test's own, which it may rig, and which retry with no pause."""
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
    monkeypatch.setattr(batches, "FIRST_PAUSE_SECONDS", 0)
    clients = Aws(aws)
    monkeypatch.setattr(clients, "session", lambda: _warm_session)
    return clients
