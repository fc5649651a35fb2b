"""Short ways to deliver files to the feed `f`."""

UPSERT = "load: upsert\nkey: id\n"
DMS = "key: id\ncolumns:\n  id: int\n  v: string\n"


def deliver(box, feed, *contents, suffix="csv"):
    """Runs after each file, and gives the last delivery."""
    box.feed("f", feed)
    for content in contents:
        name = f"{len(box.context('f').state.deliveries) + 1}.{suffix}"
        box.drop(f"f/{name}", content)
        last = box.catch_up("f")[name]
    return last


def why(delivery):
    return " ".join(reason.message for reason in delivery.reasons)
