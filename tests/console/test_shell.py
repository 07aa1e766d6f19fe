"""What every page shares: the stale notice, recovery, the status bar, and narrow screens."""

import signal
from contextlib import closing

import pytest
from playwright.sync_api import expect

from facewire_common.protocol import messages as m
from tests.integrations.support import Camera, add_person

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)

LIST_CLIPPED_TEXT = """() => [...document.querySelectorAll(".shell *")].filter((element) => {
    if (!element.checkVisibility() || !element.textContent || element.closest(".status-bar, select")) return false;
    const box = element.getBoundingClientRect();
    const bounds = (element.closest("svg") ?? document.documentElement).getBoundingClientRect();
    const isOverflowing = !element.closest("svg") && element.scrollWidth > element.clientWidth + 1;
    return isOverflowing || box.left < bounds.left - 1 || box.right > bounds.right + 1;
}).map((element) => element.textContent.slice(0, 40))"""


def test_a_hung_sink_is_reported_and_the_page_recovers(edge_site, open_console):
    console = open_console(edge_site).log_in()
    page = console.page
    status, stale = page.locator("main .badge.dot"), page.get_by_role("status", name="Connection")
    expect(status).to_have_text("Live")
    edge_site.sink.send_signal(signal.SIGSTOP)
    try:
        expect(stale).to_contain_text("This page is out of date")
        expect(status).to_have_text("Reconnecting…")
    finally:
        edge_site.sink.send_signal(signal.SIGCONT)
    expect(status).to_have_text("Live")
    expect(stale).to_be_hidden()

    page.context.set_offline(True)
    console.go_to_page("Stats")
    expect(page.get_by_text("could not be loaded")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_label("Time", exact=True)).to_be_visible()


def test_faults_and_alerts_stay_on_every_page(edge_site, open_console):
    with closing(Camera(edge_site, "aaa healthy")), closing(Camera(edge_site, "zzz yard")) as yard:
        console = open_console(edge_site).log_in()
        page, bar = console.page, console.page.get_by_role("status", name="Site status")
        yard.report(camera=m.CameraState.MISSING)
        alert_link, node_link = bar.locator("[href='#/alerts']"), bar.locator("[href='#/nodes']")
        expect(alert_link).to_contain_text("zzz yard")
        console.go_to_page("Stats")
        expect(node_link).to_contain_text("zzz yard")
        node_link.click()
        expect(console.get_list_items("Nodes").first.locator(".badge.bad")).to_have_text("Camera missing")
        page.reload()
        alert_link.click()
        expect(console.get_list_items("Alerts").first).to_contain_text("zzz yard")
        console.click_button("Acknowledge all")
        expect(alert_link).to_have_count(0)
        expect(node_link).to_be_visible()
        yard.report()


@pytest.mark.parametrize(("locale", "width"), [("de-DE", 320), ("en-US", 390)])
def test_no_text_is_clipped_on_a_phone(edge_site, open_console, locale, width):
    person_id = add_person(edge_site, f"Maximiliane Schwarzenberger {width}")
    with closing(Camera(edge_site, f"Haupteingang {width}", budget="5MB/month")) as camera:
        camera.see(person_id, count=100, quality_percent=90)
        camera.see(person_id, known=False, quality_percent=90)
    console = open_console(edge_site, locale=locale, viewport={"width": width, "height": 740}).log_in()
    for label in ("Live", "Nodes", "Stats"):
        console.go_to_page(label)
        assert console.page.evaluate(LIST_CLIPPED_TEXT) == [], label
