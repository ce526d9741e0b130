"""The installed Chromium, driven by Playwright, with nothing allowed to leave the machine."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.support.processes import program

NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    # Refusing requests through Playwright's routes instead would turn the cache off.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
LOOPBACK = ("localhost", "127.0.0.1")


@contextmanager
def chromium():
    """Playwright runs an event loop in this thread: a test that also uses the ORM sets DJANGO_ALLOW_ASYNC_UNSAFE."""
    # The full browser builds a window with its toolbars for each tab, which costs a second.
    executable = program("chromium-headless-shell" if shutil.which("chromium-headless-shell") else "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=NO_BACKGROUND_NETWORKING)
        try:
            yield browser
        finally:
            browser.close()


class Tab:
    """A page in a fresh profile. `problems` collects console errors, script errors and attempts to reach outside."""

    def __init__(self, browser, **options):
        self.context = browser.new_context(**{"viewport": {"width": 1300, "height": 900}} | options)
        self.context.on("request", self._note)
        self.page = self.context.new_page()
        self.problems = []
        self.page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        self.page.on("pageerror", lambda error: self.problems.append(str(error)))

    def _note(self, request):
        if urlsplit(request.url).hostname not in (*LOOPBACK, None):
            self.problems.append(f"outside request to {request.url}")

    def wait_for_charts(self):
        """Returns how many there are."""
        for chart in (charts := self.page.locator(".chart").all()):
            chart.locator(".trace path").first.wait_for(state="attached")
        return len(charts)

    def accessibility_violations(self):
        violations = Axe().run(self.page).response["violations"]
        return [
            f"{violation['id']}: {violation['nodes'][0]['html'][:200]}"
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]

    def close(self):
        self.context.close()
