"""An operator's whole loop, in a real browser. SCREENSHOTS=docs/images keeps the pictures."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from lake_assets_tests.product.dev_server import finished_runs, lake_dev, processes_naming, wait_for

PATIENCE_MS = 60_000
ORDERS = """
description: Web orders from Acme
owners: [team:sales]
mask: {email: redact}
rules: 'Rules = [ IsPrimaryKey "order_id", ColumnValues "amount" > 0 ]'
expect: 1 day
"""
GOOD = "order_id,customer_id,email,amount\n1,C1,a@example.com,12.50\n2,C2,b@example.com,80.00\n"
DRIFTED = "order_id,cust_id,email,amount,channel\n3,C3,c@example.com,7.25,web\n"
MARKUP = "[click](www.example.com) <b>`bold`.csv"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("The browser test needs Chromium: sudo apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=[
                "--disable-gpu",
                "--disable-quic",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        context = browser.new_context(viewport={"width": 1500, "height": 720})
        context.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda r: r.abort())
        context.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        yield context.new_page()
        browser.close()


def keep_picture(page, name, **area):
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(folder) / f"{name}.png", clip=area)


def test_a_held_file_is_seen_and_approved_without_a_terminal(box, page):
    box.feed("orders", ORDERS)
    box.drop("orders/2024-03-01.csv", GOOD)
    box.drop("orders/2024-03-02.csv", DRIFTED)
    box.feed("prices", "rules: 'Rules = [ RowCount > 1 ]'")
    box.drop("prices/good.csv", "n\n1\n2\n")
    box.drop("prices/short.csv", "n\n3\n")
    box.lake("run", "prices", code=1)
    with lake_dev(box.root) as (_, port):
        ui = f"http://127.0.0.1:{port}"
        assert wait_for(lambda: finished_runs(port, "load_orders")) == ["SUCCESS"]
        box.feed("notes")  # a feed that is new since the start
        box.drop(f"notes/{MARKUP}", 'a,b\n1,"never closed\n')

        page.goto(f"{ui}/runs")
        expect(page.get_by_text("orders_files").first).to_be_visible()

        page.get_by_role("button", name="Hide navigation").click()
        page.goto(f"{ui}/locations/lake_assets.definitions/asset-groups/orders")
        for badge in ("raw", "crawled", "curated", "Delta Lake", "DuckDB"):
            expect(page.get_by_text(badge, exact=True)).to_be_visible()
        expect(page.get_by_text("Loading...")).to_have_count(0)
        keep_picture(page, "lineage", x=120, y=335, width=1322, height=170)

        # What `lake run` did shows too, with no Dagster run.
        page.goto(f"{ui}/assets/warehouse/prices?view=events")
        expect(page.get_by_text("finished_at").first).to_be_visible()
        page.goto(f"{ui}/assets/crawled/prices?view=checks&checkDetail=nothing_held")
        expect(page.locator("code", has_text="short.csv")).to_be_visible()
        expect(page.get_by_text("Failed", exact=True).first).to_be_visible()
        expect(page.get_by_role("link", name="Approve")).to_be_visible()
        assert finished_runs(port, "load_prices") == []

        check = f"{ui}/assets/crawled/orders?view=checks&checkDetail=nothing_held"
        page.goto(check)
        expect(page.get_by_text("column customer_id was dropped").first).to_be_visible()
        expect(page.get_by_text("Failed", exact=True).first).to_be_visible()
        keep_picture(page, "red-check", x=68, y=0, width=1020, height=578)
        page.get_by_role("link", name="Approve as a rename").click()
        expect(page.get_by_text("cust_id").first).to_be_visible()
        page.get_by_role("button", name="Launch Run").click()
        page.wait_for_url(re.compile("/runs/"))

        wait_for(lambda: len(finished_runs(port, "load_orders")) == 2)
        page.goto(check)  # the rename settled only itself
        expect(page.get_by_text("column channel was added").first).to_be_visible()
        page.get_by_role("link", name="Approve", exact=True).click()
        expect(page.get_by_text("shown").first).to_be_visible()
        page.get_by_role("button", name="Launch Run").click()

        wait_for(lambda: len(finished_runs(port, "load_orders")) == 3)
        page.goto(check)
        expect(page.get_by_text("Succeeded", exact=True).first).to_be_visible()
        expect(page.get_by_text("Failed", exact=True)).to_have_count(0)
        assert box.rows("orders", "customer_id", "channel") == [
            ("C1", None),
            ("C2", None),
            ("C3", "web"),
        ]

        wait_for(lambda: finished_runs(port, "load_notes"))
        page.goto(f"{ui}/assets/crawled/notes?view=checks&checkDetail=readable")
        expect(page.locator("code", has_text=MARKUP)).to_be_visible()
        expect(page.locator("a[href*='example.com']")).to_have_count(0)
        expect(page.get_by_role("link", name="Reject")).to_be_visible()
        expect(page.get_by_role("link", name="Approve")).to_have_count(0)
    assert processes_naming(str(box.root)) == []
