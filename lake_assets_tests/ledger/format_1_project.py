"""Wrote the two `format_1_*.tar.gz` projects, with the `lake` of commit f053425 on the path.

Never write them again: add another pair for a new format.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import boto3

from lake_assets.offline import OFFLINE_ENVIRONMENT
from lake_assets.stand_ins import local_aws

NAME = "format-one"
CLOUD = f"""\
landing: s3://{NAME}/landing
storage: s3://{NAME}/lake
ledger: {{type: dynamodb, table: {NAME}}}
"""
FEEDS = {
    "events": 'mask: {login: hash}\nrules: Rules = [ ColumnValues "v" > 0 ]\n'
    "on_failure: quarantine\n",
    "people": "load: cdc\nkey: id\nhistory: true\nderive: {id: upper(name)}\n",
}
ROUNDS = [
    {
        "events/1.csv": "id,v,login\n1,5,a\n2,-5,b\n3,6,c\n",
        "people/1.csv": "op,name,v\nI,a,1\nI,b,1\n",
    },
    {"events/2.csv": "id,v,login,w\n4,7,d,x\n", "people/2.csv": "op,name,v\nU,a,2\nD,b,\n"},
    {"events/3.csv": "id,login\n5,e\n"},
]


def write(root, in_cloud):
    def lake(*arguments):
        command = [sys.executable, "-m", "lake_assets", *arguments]
        assert subprocess.run(command, cwd=root).returncode <= 1

    (root / "feeds").mkdir(parents=True)
    (root / "lake.yaml").write_text(CLOUD if in_cloud else "{}")
    for name, text in FEEDS.items():
        (root / f"feeds/{name}.yaml").write_text(text)
    lake("setup")
    s3 = boto3.client("s3")
    for number, files in enumerate(ROUNDS):
        for name, text in files.items():
            if in_cloud:
                s3.put_object(Bucket=NAME, Key=f"landing/{name}", Body=text.encode())
            else:
                (root / "landing" / name).write_text(text)
        lake("run")
        if number == 1:
            lake("approve", "events", "--yes", "--reason", "agreed")
    shutil.rmtree(root / ".lake")
    if in_cloud:
        for key in (found["Key"] for found in s3.list_objects_v2(Bucket=NAME)["Contents"]):
            (path := root / "s3" / key).parent.mkdir(parents=True, exist_ok=True)
            s3.download_file(NAME, key, path)
        items = boto3.client("dynamodb").scan(TableName=NAME)["Items"]
        text = json.dumps(items, default=lambda data: base64.b64encode(data).decode())
        (root / "dynamodb.json").write_text(text)


if __name__ == "__main__":
    os.environ.update(OFFLINE_ENVIRONMENT, LAKE_MASK_KEY="a-key-for-tests-only", LOGNAME="tester")
    with local_aws() as environment:
        os.environ.update(environment)
        for kind in ("local", "cloud"):
            write(root := Path(sys.argv[1], kind), kind == "cloud")
            shutil.make_archive(str(Path(__file__).with_name(f"format_1_{kind}")), "gztar", root)
