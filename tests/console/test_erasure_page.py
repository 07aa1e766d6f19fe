"""Erasing a person in the console."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import Camera, add_person, write_models

pytestmark = pytest.mark.system


def test_erasure_lists_the_nodes_that_have_not_confirmed(open_console, tmp_path):
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", write_models(tmp_path))
        add_person(harness, "Ana")
        with closing(Camera(harness, "<b>gate</b>")) as camera:
            camera.report()
        console = open_console(harness).log_in()
        console.go_to_page("People")
        console.click_button("Erase Ana")
        console.submit_dialog("Erase")
        notice = console.page.get_by_text("Pending until these nodes next connect: <b>gate</b>")
        expect(notice).to_be_visible(timeout=30_000)
