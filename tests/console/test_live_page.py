"""The Live page: corrections, ordering, paging and filters."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.integrations.support import Camera, add_person

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)


@pytest.fixture
def gate(edge_site, request):
    """A node of the test's own."""
    with closing(Camera(edge_site, f"gate {hash(request.node.name) % 10**6}")) as camera:
        yield camera


def get_row_ids(console):
    return console.get_list_items("Sightings").evaluate_all("rows => rows.map(row => row.dataset.event)")


def test_an_unclear_face_can_be_named_filtered_and_undone(edge_site, gate, open_console):
    ana, _ = add_person(edge_site, "Ana"), add_person(edge_site, "Benoît O'Neill")
    console = open_console(edge_site).open_page(f"live?node={gate.id}")
    rows = console.get_list_items("Sightings")
    gate.see(ana, quality_percent=90)
    gate.see(ana, known=False, quality_percent=1)
    expect(rows).to_contain_text(["Somebody, face unclear at gate", "Ana at gate"])

    console.click_button("Other…", rows.first)
    expect(console.dialog).to_contain_text(f"(sighting {get_row_ids(console)[0]})")
    console.submit_dialog("Save", "benot")
    expect(console.dialog.get_by_role("option")).to_have_text(["Benoît O'Neill"])
    expect(console.dialog.get_by_role("option", selected=True)).to_have_count(0)
    console.submit_dialog("Save", "oneill BENOI")
    expect(rows.first).to_contain_text("Logged as unknown")
    console.page.get_by_label("Person").select_option(label="Benoît O'Neill")
    expect(rows).to_contain_text(["Benoît O'Neill at gate"])
    expect(rows).to_have_count(1)
    console.click_button("Undo", rows.first)
    expect(rows).to_contain_text(["Somebody, face unclear"])
    console.page.mouse.click(1, 1)
    expect(rows).to_have_count(0)


def test_rows_are_in_capture_order_and_do_not_move_under_the_pointer(edge_site, gate, open_console):
    early, late, recent = (add_person(edge_site, name) for name in ("Early", "Late", "Recent"))
    gate.see(early, age_s=10)
    console = open_console(edge_site).open_page(f"live?node={gate.id}")
    rows, names = console.get_list_items("Sightings"), console.page.locator(".sightings strong")
    gate.see(late, age_s=3600)
    expect(names).to_have_text(["Early", "Late"])

    rows.first.hover()
    box = rows.first.bounding_box()
    gate.see(recent)
    expect(console.page.get_by_role("button", name="Show 1 new sighting")).to_be_visible()
    expect(names).to_have_text(["Early", "Late"])
    assert rows.first.bounding_box() == box
    console.page.mouse.move(1, 1)
    expect(names).to_have_text(["Recent", "Early", "Late"])
    console.page.reload()
    expect(names).to_have_text(["Recent", "Early", "Late"])


def test_a_tap_just_after_a_reflow_corrects_nothing(edge_site, gate, open_console):
    person_id = add_person(edge_site, "Tapped")
    gate.see(person_id)
    console = open_console(edge_site, has_touch=True).open_page(f"live?node={gate.id}")
    rows = console.get_list_items("Sightings")
    console.page.evaluate("() => { const now = performance.now(); performance.now = () => now; }")
    gate.see(person_id)
    expect(rows).to_have_count(2)
    rows.first.get_by_role("button", name="Stranger").tap()
    expect(console.page.get_by_text("The list moved")).to_be_visible()
    assert len(edge_site.call("GET", "/events", params={"person": "Tapped"})["items"]) == 2


def test_the_row_limit_is_stated_and_a_date_range_continues_past_it(edge_site, gate, open_console):
    recent, old = add_person(edge_site, "Frequent"), add_person(edge_site, "Old")
    gate.see(old, age_s=3 * 86_400)
    gate.see(recent, age_s=86_400)
    for _ in range(9):
        gate.see(recent, count=111)
    console = open_console(edge_site).open_page(f"live?node={gate.id}")
    rows = console.get_list_items("Sightings")
    for row_count in (100, 200, 400, 800, 1000):
        console.page.locator("button.more").dispatch_event("click")
        expect(console.page.locator("[data-event]")).to_have_count(row_count)
    expect(console.page.locator(".notice")).to_contain_text("holds 1,000 sightings")
    console.page.locator("button.more").click()
    expect(rows).to_contain_text(["Frequent", "Old"])
    console.page.get_by_label("From").fill(f"{datetime.now() - timedelta(days=2):%Y-%m-%dT%H:%M}")
    expect(rows).to_have_count(1)
    console.page.get_by_label("From").fill("2999-01-01T00:00")
    expect(console.page.get_by_text("From must be earlier than To")).to_be_visible()


def test_filters_survive_a_reload_and_a_rename_and_gain_new_names(edge_site, gate, open_console):
    gate.see(add_person(edge_site, "Listed"))
    console = open_console(edge_site).log_in()
    page, rows = console.page, console.get_list_items("Sightings")
    person_id = add_person(edge_site, "Maiden")
    gate.see(person_id)
    page.get_by_label("Person").select_option(label="Maiden")
    expect(page).to_have_url(re.compile(f"#/.*person={person_id}"))
    edge_site.call("PATCH", f"/people/{person_id}", json={"name": "Married"})
    with page.expect_download() as download:
        console.click_button("Export CSV")
    assert "Married" in download.value.path().read_text("utf-8")
    page.reload()
    expect(rows).to_contain_text(["Married"])
    expect(page.get_by_label("Person")).to_have_value(str(person_id))


def test_today_becomes_a_date_at_midnight(edge_site, gate, open_console):
    gate.see(add_person(edge_site, "Nocturnal"))
    console = open_console(edge_site).open_page(f"live?node={gate.id}")
    label = console.page.locator(".sightings time small")
    expect(label).to_have_text("Today")
    console.page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=1))
    expect(label).to_have_text(re.compile(r"\d+ \w+"))
