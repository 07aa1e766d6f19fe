"""Logging out of the console in Chromium, with a sink that is running, hung or stopped."""

import signal

import pytest
from playwright.sync_api import expect

from facewire_lab.testing.harness import ProcessHarness

pytestmark = pytest.mark.system
expect.set_options(timeout=30_000)

READ_STORAGE = "JSON.stringify([localStorage, sessionStorage])"


@pytest.fixture(scope="module")
def sink(tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("logout")) as harness:
        harness.start_sink("--models", "builtin")
        yield harness


def open_login_link(console, page=None):
    """Return the token that the browser is given."""
    page, code = page or console.page, console.harness.call("POST", "/login-codes", json={"role": "admin"})["code"]
    with page.expect_response("**/login?") as response:
        page.goto(f"{console.harness.url}/#login={code}")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    return response.value.json()["token"]


def open_tab(console):
    tab = console.page.context.new_page()
    tab.goto(console.harness.url)
    return tab


def is_valid(sink, token):
    return sink.api.get("/me", headers={"Authorization": f"Bearer {token}"}).is_success


def assert_logged_out(page, token):
    expect(page.get_by_label("API token")).to_be_visible()
    expect(page.get_by_role("navigation")).to_have_count(0)
    assert token not in page.evaluate(READ_STORAGE)


def wait_for_revocations(page):
    for _ in range(300):
        if "facewire.logout" not in page.evaluate(READ_STORAGE):
            return
        page.wait_for_timeout(100)
    raise AssertionError("a revocation is still queued")


def test_a_second_link_revokes_the_token_that_it_replaces(sink, open_console):
    console = open_console(sink)
    first_token = open_login_link(console)
    second_token = open_login_link(console, console.page.context.new_page())
    wait_for_revocations(console.page)
    assert (is_valid(sink, first_token), is_valid(sink, second_token)) == (False, True)

    console.click_button("Log out")
    assert_logged_out(console.page, second_token)
    wait_for_revocations(console.page)
    assert not is_valid(sink, second_token)
    assert console.page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_logout_clears_every_tab_while_the_sink_hangs(sink, open_console):
    console = open_console(sink)
    token, tab = open_login_link(console), open_tab(console)
    expect(tab.get_by_role("navigation")).to_be_visible()
    sink.sink.send_signal(signal.SIGSTOP)
    try:
        console.click_button("Log out")
        for page in (console.page, tab):
            assert_logged_out(page, token)
    finally:
        sink.sink.send_signal(signal.SIGCONT)
    wait_for_revocations(console.page)
    assert not is_valid(sink, token)


def test_a_logout_while_the_sink_is_down_revokes_the_token_when_it_returns(sink, open_console):
    console = open_console(sink)
    token = open_login_link(console)
    sink.sink.terminate()
    sink.sink.wait()
    try:
        console.click_button("Log out")
        assert_logged_out(console.page, token)
    finally:
        sink.start_sink()
    wait_for_revocations(console.page)
    assert not is_valid(sink, token)


def test_logout_clears_a_typed_token_from_every_tab_without_revoking_it(sink, open_console):
    token = sink.call("POST", "/tokens", json={"name": "typed"})["token"]
    console = open_console(sink).log_in(token)
    tab = open_tab(console)
    tab.get_by_label("API token").fill(token)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("navigation")).to_be_visible()
    console.click_button("Log out")
    assert_logged_out(tab, token)
    assert is_valid(sink, token)


def test_the_screen_clears_when_the_login_expires(sink, open_console):
    console = open_console(sink)
    console.page.clock.install()
    token = open_login_link(console)
    console.page.clock.fast_forward("12:01:00")
    assert_logged_out(console.page, token)
