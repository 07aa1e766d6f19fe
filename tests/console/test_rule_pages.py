from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.integrations.mosquitto import Mosquitto
from tests.integrations.rule_support import get_apprise_url, receive_text
from tests.integrations.support import Camera, Receiver, add_person

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)


def test_an_operator_adds_a_rule_is_notified_and_acknowledges(edge_site, open_console):
    name = "<b>Mal</b> `x`"
    person_id = add_person(edge_site, name)
    add_person(edge_site, "Rule guest")
    edge_site.call("PATCH", f"/people/{person_id}", json={"groups": ["Banned"]})
    with closing(Receiver()) as receiver, closing(Camera(edge_site, "rule gate")) as gate:
        gate.see(person_id, age_s=3600)
        console = open_console(edge_site).log_in()
        page, dialog = console.page, console.dialog
        console.go_to_page("Rules")
        console.click_button("Add a rule")
        dialog.get_by_label("Name", exact=True).fill("Barred")
        dialog.get_by_label("Banned").check()
        dialog.get_by_role("combobox", name="People").fill("rule gu")
        page.keyboard.press("Enter")
        dialog.get_by_label("Notification URL").fill(get_apprise_url(receiver))
        console.click_button("Try on last week")
        expect(dialog.get_by_role("status", name="Trial")).to_contain_text("matched 1 sighting.")
        console.submit_dialog("Save")
        expect(console.get_list_items("Rules")).to_contain_text("Rule guest, Group Banned")

        console.click_button("Change Barred")
        dialog.get_by_label("Cooldown in minutes").fill("10")
        console.submit_dialog("Save")
        expect(console.get_list_items("Rules")).to_contain_text("10 min")
        assert "secret-path" not in page.content()
        gate.see(person_id)
        assert receive_text(receiver) == f"Barred: {name} is at rule gate"

        console.go_to_page("Alerts")
        row = console.get_list_items("Alerts").filter(has_text=f"{name} matched the rule Barred")
        expect(row).to_contain_text("json:// delivered")
        console.click_button("Acknowledge", row)
        expect(row).to_have_count(0)
        page.get_by_label("Show").select_option("all")
        expect(row).to_contain_text("acknowledged by")

        console.go_to_page("Rules")
        console.click_button("Remove Barred")
        console.submit_dialog("Remove")
        expect(page.get_by_text("No rules yet")).to_be_visible()


def test_an_operator_sets_up_a_webhook_and_mqtt(edge_site, open_console, tmp_path):
    with closing(Receiver()) as receiver, closing(Mosquitto(tmp_path / "broker")) as broker:
        console = open_console(edge_site).log_in()
        dialog = console.dialog
        console.go_to_page("Integrations")
        console.click_button("Add a webhook")
        dialog.get_by_label("URL").fill(receiver.url)
        console.submit_dialog("Add", "office")
        expect(dialog).to_contain_text("whsec_")
        console.click_button("Done")
        console.click_button("Test office")
        assert receiver.next_accepted()["type"] == "test"

        console.click_button("Set up MQTT")
        console.submit_dialog("Connect", broker.url)
        expect(console.get_list_items("MQTT").locator(".badge")).to_have_text("Connected")
        console.click_button("Turn off MQTT")
        console.submit_dialog("Turn off")
        expect(console.get_list_items("MQTT").locator(".badge")).to_have_text("Off")
        console.click_button("Remove office")
        console.submit_dialog("Remove")
        expect(console.get_list_items("Webhooks")).to_have_count(0)
