"""Faces for a test's site, and a browser on its console."""

import shutil

from facewire_lab.demo.photos import write_orl


def write_faces(directory):
    """For each ORL person, the paths of their photos."""
    write_orl(directory)
    return [sorted(person.iterdir()) for person in sorted(directory.iterdir())]


def copy_photos(directory, *photos):
    directory.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        shutil.copy(photo, directory / f"{len(list(directory.iterdir())):03}.png")
    return directory


def enrol(harness, name, photos, **params):
    files = [("file", photo.read_bytes()) for photo in photos]
    results = harness.call("POST", "/people", data={"name": name}, files=files, params=params)
    assert {result["status"] for result in results} == {"enrolled"}
    return harness.call("GET", "/people", params={"name": name})["items"][0]["id"]


class Console:
    def __init__(self, page, harness):
        self.page, self.harness, self.errors = page, harness, []
        self.dialog = page.get_by_role("dialog")
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", self._check_message)
        page.on("request", self._check_request)

    def _check_message(self, message):
        # The browser logs every refusal by the API, which some tests bring about.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.errors.append(message.text)

    def _check_request(self, request):
        if (
            not request.url.removeprefix("blob:").startswith(f"{self.harness.url}/")
            or self.harness.token in request.url
        ):
            self.errors.append(request.url)

    def log_in(self, token=None):
        self.page.goto(self.harness.url)
        self.page.get_by_label("API token").fill(token or self.harness.token)
        self.page.keyboard.press("Enter")
        self.wait_for_page("Live")
        return self

    def open_page(self, route):
        """Log in, starting at the address `#/route`."""
        self.page.goto(f"{self.harness.url}/#/{route}")
        self.page.get_by_label("API token").fill(self.harness.token)
        self.page.keyboard.press("Enter")
        self.page.locator(".shell main:not([aria-busy])").wait_for()
        return self

    def wait_for_page(self, label):
        self.page.locator(f".shell:has(nav [aria-current]:text-is('{label}')) main:not([aria-busy])").wait_for()

    def go_to_page(self, label):
        navigation = self.page.get_by_role("navigation", name="Pages")
        link = navigation.get_by_role("link", name=label)
        if not link.is_visible():
            self.click_button("More", navigation)
        link.click()
        self.wait_for_page(label)

    def click_button(self, name, within=None):
        (within or self.page).get_by_role("button", name=name, exact=True).click()

    def submit_dialog(self, verb, name=None):
        """Fill in the dialog's first box, and submit it."""
        if name is not None:
            self.dialog.locator("input").first.fill(name)
        self.click_button(verb, self.dialog)

    def get_list_items(self, label):
        return self.page.get_by_role("list", name=label, exact=True).locator("> li")
