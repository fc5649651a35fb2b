import os
import subprocess
import sys

import pytest

from lake_assets.config.loading import Project
from lake_assets.errors import ConfigError
from lake_assets.services.aws.clients import Aws
from lake_assets.services.connect import Connectors, Services


def services_in(folder, settings="", **options):
    folder.mkdir(exist_ok=True)
    (folder / "lake.yaml").write_text(settings)
    return Services(Project(folder), **options)


def test_a_local_project_never_imports_boto3(tmp_path):
    script = (
        "import sys; from lake_assets.config.loading import Project;"
        "from lake_assets.services.connect import Services;"
        "s = Services(Project()); s.claim_storage(); s.catalog, s.alerts, s.metrics, s.warehouse;"
        "print(sorted({'boto3', 'botocore', 'dagster'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"[]\n"


@pytest.mark.parametrize("kind", ["local", "s3"])
def test_storage_refuses_a_second_ledger(tmp_path, request, kind):
    shared = tmp_path / "shared" if kind == "local" else f"s3://{request.getfixturevalue('bucket')}"
    for _ in range(2):
        services_in(tmp_path / "server", f"storage: {shared}").claim_storage()
    with pytest.raises(ConfigError, match=r"belongs to another ledger, .*server.*load it twice"):
        services_in(tmp_path / "laptop", f"storage: {shared}").claim_storage()


def test_a_lost_ledger_or_damaged_marker_is_explained(tmp_path):
    services_in(tmp_path).claim_storage()
    (tmp_path / "lake" / "ledger.sqlite").unlink()
    with pytest.raises(ConfigError, match=r"an earlier ledger at .* `lake recover`"):
        services_in(tmp_path).claim_storage()
    (tmp_path / "lake" / "_ledger.json").write_text("[]")
    with pytest.raises(ConfigError, match=r"_ledger\.json is damaged"):
        services_in(tmp_path).claim_storage()


def test_each_environment_has_local_files_of_its_own(tmp_path):
    (tmp_path / "lake.test.yaml").write_text("")
    default, other = services_in(tmp_path), Services(Project(tmp_path, "test"))
    default.claim_storage()
    other.claim_storage()
    assert default.ledger.identity() != other.ledger.identity()


def test_aws_settings_may_be_in_the_dotenv_file(tmp_path, aws, bucket, monkeypatch):
    own = {
        "AWS_ENDPOINT_URL": aws["AWS_ENDPOINT_URL"],
        "AWS_ACCESS_KEY_ID": "from-dotenv",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_REGION": "eu-west-1",
    }
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in own.items()))
    for name in own:
        monkeypatch.delenv(name)
    services = services_in(tmp_path, f"storage: s3://{bucket}/lake")
    assert services.storage.delta_options() == own | {
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",  # the bucket's
    }
    assert services.aws.region == "eu-west-1"
    assert services.aws.client("s3").meta.endpoint_url == aws["AWS_ENDPOINT_URL"]
    services.storage.write("a", b"one")
    assert "AWS_ACCESS_KEY_ID" not in os.environ


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"AWS_REGION": "", "AWS_DEFAULT_REGION": ""}, "Set AWS_REGION"),
        ({"AWS_PROFILE": "nobody"}, r"\(nobody\) could not be found"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:9"}, "AWS_ENDPOINT_URL"),
        ({"AWS_MAX_ATTEMPTS": "many"}, "AWS_MAX_ATTEMPTS"),
    ],
)
def test_wrong_aws_settings_are_configuration_errors(tmp_path, monkeypatch, changes, text):
    for name, value in changes.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name)
    with pytest.raises(ConfigError, match=text):
        services_in(tmp_path, "catalog: glue").catalog.current("a", "b")


def test_a_connector_supplies_the_clients_once_each(tmp_path, bucket, aws_client):
    asked = []
    connectors = Connectors(
        aws={"s3": Aws({}, lambda service: asked.append(service) or aws_client(service))}
    )
    services = services_in(tmp_path, f"storage: s3://{bucket}/a", connectors=connectors)
    services.storage.write("x", b"one")
    assert services.store(f"s3://{bucket}").read("a/x") == b"one"
    assert asked == ["s3"]
