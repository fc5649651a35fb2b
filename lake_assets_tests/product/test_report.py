"""`lake report`."""

from html.parser import HTMLParser

from lake_assets.pipeline.review.decisions import propose_rejection
from lake_assets.report import contents

MARKUP = "<img src=x onerror=alert(1)>\"'&.csv"


class Page(HTMLParser):
    def __init__(self, box, *feeds, code=0):
        super().__init__()
        self.tags, self.links, self.words = [], [], []
        box.lake("report", *feeds, "--output", str(box.root / "r.html"), code=code)
        self.html = (box.root / "r.html").read_text()
        self.feed(self.html)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.words += data.split()


def test_it_tells_of_deliveries_rules_and_schemas_and_keeps_secrets(box):
    box.feed(
        "orders",
        """
        mask: {ssn: redact}
        on_failure: quarantine
        rules: 'Rules = [ ColumnValues "amount" > 0 ]'
        """,
    )
    box.feed("theirs")
    box.drop("orders/a.csv", "amount,ssn,rep\n5,900-11-2222,x\n6,900-11-2223,y\n")
    box.drop("orders/b.csv", "amount,ssn,rep\n7,900-11-2224,x\n8,900-11-2225,x\n-1,900-11-2226,y\n")
    box.drop(f"orders/c{MARKUP}", "amount,ssn\n9,900-11-2227\n")
    box.catch_up("orders")
    box.decide("orders", propose_rejection, None)
    page = Page(box, "orders")
    for said in (
        "3 delivered 2 loaded 1 rejected 4 rows loaded 1 rows set aside",
        "2 of 3",
        'loaded 3 1 set aside ColumnValues "amount" > 0 failed',
        f"c{MARKUP}",
        "2 column rep was dropped",
        "ssn string, masked",
    ):
        assert said in page.text
    assert page.tags.count("circle") == 3
    assert not page.links and not {"script", "img", "link"} & set(page.tags)
    for secret in ("900-11", "tester", "theirs", str(box.root)):
        assert secret not in page.html


def test_an_old_held_file_stays_listed(box, monkeypatch):
    monkeypatch.setattr(contents, "RECENT", 2)
    box.feed("orders")
    box.drop("orders/0.csv", 'n,m\n1,"open\n')
    for n in range(1, 5):
        box.drop(f"orders/{n}.csv", f"n,m\n{n},1\n")
    box.catch_up("orders")
    listed = [word for word in Page(box).words if word.endswith(".csv")]
    assert listed == ["4.csv", "3.csv", "0.csv"]


def test_a_broken_feed_is_left_out_and_a_bad_path_is_named(box):
    assert "no sound feed" in box.lake("report", code=2).output
    box.feed("empty")
    box.feed("broken", "lod: append")
    assert "empty Nothing has been delivered yet." in Page(box, code=2).text
    nowhere = str(box.root / "missing" / "r.html")
    assert f"Cannot write {nowhere}" in box.lake("report", "empty", "-o", nowhere, code=2).output
