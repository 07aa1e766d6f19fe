"""Setting directions, and the presence and attendance pages."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.integrations.support import Camera, add_person

pytestmark = pytest.mark.system


def test_a_direction_set_in_the_console_fills_presence_and_attendance(edge_site, open_console):
    name = "=<b>Siobhán</b>"
    person = add_person(edge_site, name)
    with closing(Camera(edge_site, "turnstile")) as entrance, closing(Camera(edge_site, "way out")) as exit_camera:
        entrance.see(person, age_s=50 * 3600)
        entrance.see(person, age_s=9000)
        exit_camera.see(person, age_s=3600)
        entrance.see(person)
    edge_site.call("PATCH", f"/nodes/{exit_camera.id}", json={"direction": "out"})
    console = open_console(edge_site).open_page("nodes")
    page = console.page
    page.get_by_role("listitem").filter(has_text="turnstile").get_by_role("button", name="Change").click()
    console.dialog.get_by_label("Direction").select_option("in")
    console.submit_dialog("Save")
    expect(console.dialog).to_be_hidden()

    console.go_to_page("Presence")
    rows = page.get_by_role("row").filter(has_text=name)
    expect(rows).to_contain_text("On site")
    expect(rows).to_contain_text("turnstile")
    expect(rows).not_to_contain_text("Expired")
    edge_site.call("PATCH", f"/people/{edge_site.json('presence')[0]['person_id']}", json={"expires_on": "2020-01-31"})
    expect(rows).to_contain_text("Expired")
    assert "on site, expired" in edge_site.run("presence").stdout
    page.get_by_role("link", name="Attendance").click()
    expect(rows.first).to_contain_text("Missing")
    expect(rows.filter(has_text="1.50")).to_have_count(1)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    with page.expect_download() as download:
        console.click_button("Export CSV")
    assert f",'{name}," in download.value.path().read_text("utf-8")
