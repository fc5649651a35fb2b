"""Backups of a project's parts, and following the advice of a run that stops."""

import re
import shlex


def back_up(box, part):
    """Copies the `ledger`, `delta`, `warehouse` or `storage`. Gives a function that restores it."""
    services = box.services()
    if part == "ledger" and services.project.settings.ledger.table:
        return _back_up_dynamodb(services.aws.client("dynamodb"), services.project.settings.ledger)
    local = services.store("lake")
    store, prefixes = {
        "ledger": (local, "ledger.sqlite"),
        "warehouse": (local, "warehouse.duckdb"),
        "delta": (services.storage, "delta/"),
        "storage": (services.storage, ("_l", "curated/", "quarantine/", "delta/", "dqresults/")),
    }[part]

    def names():
        return [file.name for file in store.list() if file.name.startswith(prefixes)]

    saved = {name: store.read(name) for name in names()}

    def restore():
        store.delete(names())
        for name, data in saved.items():
            store.write(name, data)

    return restore


def _back_up_dynamodb(client, settings):
    def items():
        pages = client.get_paginator("scan").paginate(TableName=settings.table)
        return [item for page in pages for item in page["Items"]]

    saved = items()

    def restore():
        for item in items():
            client.delete_item(TableName=settings.table, Key={k: item[k] for k in ("pk", "sk")})
        for item in saved:
            client.put_item(TableName=settings.table, Item=item)

    return restore


def named_command(result):
    """The arguments of the first command that a failure names."""
    return shlex.split(re.search(r"`lake ([^`]+)`", result.stderr)[1])
