"""The console's upload dialog, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.console.site import copy_photos

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)


def choose_directory(console, directory):
    console.page.locator("input[webkitdirectory]").set_input_files(directory)


def test_ambiguous_directories_are_confirmed_by_the_operator(site, faces, open_console, tmp_path):
    console = open_console(site).log_in()
    console.go_to_page("People")
    for index, path in enumerate(["staff/sales/Hans", "staff/sales/Jack", "staff/train"]):
        copy_photos(tmp_path / path, faces[index][0])
    (tmp_path / "staff/sales/Jack/portrait.cr2").write_bytes(b"raw")
    choose_directory(console, tmp_path / "staff")
    for path, name in {"sales/Hans": "Hans", "sales/Jack": "Jack", "train": ""}.items():
        expect(console.dialog.get_by_label(f"1 photo in {path}")).to_have_value(name)
    expect(console.dialog).to_contain_text("'sales' may be one person")
    console.submit_dialog("Enrol")
    expect(console.page.get_by_role("region", name="Upload")).to_contain_text("Skipped 1 file that is not a photo")

    copy_photos(tmp_path / "Halle Berry", *faces[3][:2])
    copy_photos(tmp_path / "Halle Berry/holiday", faces[3][2], faces[4][0])
    choose_directory(console, tmp_path / "Halle Berry")
    console.submit_dialog("Enrol")
    expect(console.page.get_by_role("region", name="Upload")).to_contain_text("does not match the 3 other photos")
    expect(console.get_list_items("People")).to_contain_text(["Halle Berry3 faces", "Hans", "Jack"])

    choose_directory(console, tmp_path / "Halle Berry")
    console.dialog.get_by_label("Enrol even if").check()
    console.submit_dialog("Enrol")
    expect(console.get_list_items("People").first).to_contain_text("4 faces")
