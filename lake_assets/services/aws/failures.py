"""The one place where botocore's errors become ours.

AWS's own text can echo a request's keys, signature or contents, so only its error code is shown.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lake_assets.errors import ConfigError, LakeError, ServiceError

_DENIED = {
    "AccessDenied",
    "AccessDeniedException",
    "AuthorizationError",
    "AllAccessDisabled",
    "403",
}
_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "InvalidToken",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_MISSING = {
    "AWS.SimpleQueueService.NonExistentQueue",
    "EntityNotFoundException",
    "NoSuchBucket",
    "NotFound",
    "QueueDoesNotExist",
    "ResourceNotFoundException",
}
_THROTTLED = {
    "ProvisionedThroughputExceededException",
    "RequestLimitExceeded",
    "RequestThrottled",
    "SlowDown",
    "Throttled",
    "Throttling",
    "ThrottlingException",
}
_ADVICE = {
    "InvalidObjectState": "It is in an archive storage class: restore it first.",
    "ResourceNumberLimitExceededException": (
        "A Glue quota is used up. `lake schema prune` deletes old table versions."
    ),
}
# Operations that IAM knows under another name.
_PERMISSIONS = {
    "s3:CompleteMultipartUpload": "s3:PutObject",
    "s3:CopyObject": "s3:GetObject and s3:PutObject",
    "s3:CreateMultipartUpload": "s3:PutObject",
    "s3:DeleteObjects": "s3:DeleteObject",
    "s3:HeadObject": "s3:GetObject",
    "s3:ListMultipartUploads": "s3:ListBucketMultipartUploads",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:UploadPart": "s3:PutObject",
    "s3:UploadPartCopy": "s3:GetObject and s3:PutObject",
    "sqs:DeleteMessageBatch": "sqs:DeleteMessage",
}


class AwsError(ServiceError):
    """Carries AWS's code, for callers to whom some refusals are answers."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code

    @property
    def missing(self) -> bool:
        return self.code in _MISSING


def refusal(operation: str, resource: str, code: str, detail: str = "") -> AwsError:
    """For an error code, whether it was raised or came inside the answer to a batch."""
    permission = _PERMISSIONS.get(operation, operation)
    if "kms" in f"{code} {detail}".lower():
        message = (
            f"{resource} is encrypted with a KMS key that cannot be used ({code}). "
            "These credentials need kms:Decrypt and kms:GenerateDataKey on that key."
        )
    elif code in _DENIED:
        message = (
            f"Access denied: these credentials need {permission} on {resource}. "
            "`lake setup --print` shows the whole policy."
        )
    elif code in _BAD_CREDENTIALS:
        message = f"AWS refused the credentials ({code}) for {resource}. Sign in again."
    elif code in _MISSING:
        what = "/".join(resource.split("/")[:3]) if code == "NoSuchBucket" else resource
        message = f"{what} does not exist. Check its name and region, or run `lake setup`."
    elif code in _THROTTLED:
        message = f"AWS kept throttling {operation} on {resource} ({code}). Run again later."
    else:
        advice = _ADVICE.get(code, "Running again is safe.")
        message = f"{operation} failed on {resource} ({code}). {advice}"
    return AwsError(message, code)


@contextmanager
def translated(operation: str, resource: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError
    from urllib3.exceptions import HTTPError

    try:
        yield
    except ClientError as error:
        found = error.response.get("Error", {})
        code, detail = found.get("Code") or "no code", found.get("Message") or ""
        raise refusal(operation, resource, code, detail) from None
    except (BotoCoreError, HTTPError) as error:
        raise _unanswered(operation, resource, error) from None


def _unanswered(operation: str, resource: str, error: Exception) -> LakeError:
    from botocore import exceptions as boto

    kind = type(error).__name__
    match error:
        case boto.NoRegionError():
            return ConfigError(f"{resource} needs a region. Set AWS_REGION, here or in .env.")
        case boto.ProfileNotFound():
            return ConfigError(f"{error}. Check AWS_PROFILE.")
        case boto.ParamValidationError():
            return ConfigError(f"AWS would not accept {operation} on {resource}. Check the name.")
        case boto.NoCredentialsError() | boto.PartialCredentialsError():
            return AwsError(
                f"There are no AWS credentials for {resource}. Set AWS_PROFILE, or "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in the environment or .env."
            )
        case boto.SSOError() | boto.TokenRetrievalError() | boto.CredentialRetrievalError():
            return AwsError(f"The AWS credentials cannot be renewed ({kind}). Sign in again.")
    return AwsError(
        f"Cannot reach {resource} for {operation} ({kind}). "
        "Check the network and AWS_ENDPOINT_URL, and run again."
    )
