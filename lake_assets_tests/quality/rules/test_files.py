import hashlib
import io
from datetime import timedelta

import pytest

from lake_assets.quality.inputs import FileInfo
from lake_assets_tests.quality.support import NOW, measure


def file(name, content, hours_old):
    modified = NOW - timedelta(hours=hours_old)
    return FileInfo(name, len(content), modified, lambda: io.BytesIO(content))


FILES = [file("a/x.csv", b"1" * 2048, 30), file("b/x.csv", b"22", 2), file("b/y.txt", b"22", 1)]
MD5 = hashlib.md5(b"22").hexdigest().upper()


def judged(rule, files=FILES, **options):
    return measure(rule, {"v": [1]}).judge(files=files, **options).results[0]


@pytest.mark.parametrize(
    ("rule", "passed"),
    [
        ("FileFreshness > (now() - 24 hours)", False),
        ("FileFreshness > (now() - 24 hours) with threshold > 0.6", True),
        ("FileFreshness > (now() - 24 hours) with recentFiles = 2", True),
        ('FileFreshness >= "2025-06-14"', True),
        ('FileFreshness > "12:30" with recentFiles = 1', False),
        ('FileFreshness > "12:30" with recentFiles = 1 with timeZone = "Europe/Oslo"', True),
        ('FileFreshness > "12:30" with timeZone = "Nowhere"', False),
        ("FileSize between 1 B and 2 KB", False),
        ("FileSize <= 2048", True),
        ('FileSize = 2 with uriRegex = "^b/"', True),
        ('FileSize = 2 with recentFiles = 1 with uriRegex = "csv$"', False),
        (
            'FileSize = 2 with recentFiles = 1 with uriRegex = "csv$" '
            'with filterOrder = ["uriRegex", "recentFiles"]',
            True,
        ),
        ("FileUniqueness between 0.3 and 0.4", True),
        ('FileUniqueness > 0 with matchFileName = "true"', False),
        (f'FileMatch in ["{MD5}"] with hashAlgorithm = "MD5" with recentFiles = 2', True),
        (f'FileMatch in ["{MD5}"] with hashAlgorithm = "MD5"', False),
        (f'FileMatch in ["{MD5}"] with recentFiles = 2', False),
        ("FileMatch", False),
    ],
)
def test_verdicts(rule, passed):
    outcome = judged(rule)
    assert (outcome.passed, outcome.row_level) == (passed, False), outcome.message


def test_metrics():
    assert judged("FileSize > 1 KB").metrics == {
        "Dataset.*.FileSize.Compliance": 1 / 3,
        "Dataset.*.FileCount": 3,
        "Dataset.*.MinimumFileSize": 2,
        "Dataset.*.MaximumFileSize": 2048,
    }
    assert judged('FileSize > 1 KB with failFast = "true"').metrics["Dataset.*.FileCount"] == 2
    assert judged("FileSize > 0", []).message == "there is no file to check"


def test_paths(tmp_path):
    for name, content in {"a/1": "x", "a/deep/2": "y", "b/1": "y", "b/2": "x", "c/1": "x"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert judged(f'FileMatch "{tmp_path}/a" "{tmp_path}/b"').passed
    assert not judged(f'FileMatch "{tmp_path}/a" "{tmp_path}/c"').passed
    assert judged(f'FileSize "{tmp_path}/c/1" = 1 B').passed
    assert judged('FileSize "bucket" = 2', list_files={"bucket": FILES[1:]}.get).passed
