"""The Stats page."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import Camera, add_person, write_models

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)


def test_figures_cover_the_whole_range_refresh_and_never_outlive_their_filter(edge_site, open_console):
    person_id = add_person(edge_site, "Counted")
    with closing(Camera(edge_site, "counter")) as camera:
        for age_s in (86_400 + 60, 86_400 - 120):
            camera.see(person_id, age_s=age_s)
        console = open_console(edge_site, has_touch=True)
        console.page.clock.install()
        page = console.open_page(f"stats?node={camera.id}").page
        face_count = page.get_by_role("region", name="Faces").locator("strong")
        expect(face_count).to_have_text("1")
        camera.see(person_id)
    page.clock.fast_forward(10_000)
    expect(face_count).to_have_text("2")
    expect(page.get_by_role("table", name="By node")).to_contain_text("On the wire, per face")
    expect(page.get_by_role("table", name="Links").get_by_role("row", name="counter")).to_contain_text("B")

    plot = page.locator(".plot").first
    expect(plot.locator(".readout")).to_contain_text("Local 1")
    plot.locator("svg").tap()
    expect(plot.locator(".readout")).to_contain_text("No data")

    page.route("**/stats/series*", lambda route: route.fulfill(status=500))
    page.get_by_label("Time", exact=True).select_option("week")
    expect(page.get_by_text("could not be loaded")).to_be_visible()
    expect(face_count).to_have_count(0)
    page.unroute("**/stats/series*")
    page.clock.fast_forward(10_000)
    expect(face_count).to_have_text("3")


def test_a_read_only_login_is_not_offered_a_node(tmp_path, open_console):
    with ProcessHarness(tmp_path) as site:
        site.start_sink("--models", write_models(tmp_path))
        console = open_console(site).log_in(site.call("POST", "/tokens", json={"name": "wall"})["token"])
        for label in ("Live", "Stats"):
            console.go_to_page(label)
            expect(console.page.get_by_text("No sightings")).to_be_visible()
            expect(console.page.get_by_role("main").get_by_role("link")).to_have_count(0)
