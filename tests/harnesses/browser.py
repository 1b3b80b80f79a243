"""A real Chromium that can reach nothing but this machine's loopback address."""

from contextlib import contextmanager
from importlib.util import find_spec

from tests.harnesses.prerequisites import require, require_program

PHONE = {"width": 360, "height": 740}
DESKTOP = {"width": 1360, "height": 800}


@contextmanager
def launch_chromium(*extra_options):
    program = require_program("chromium")
    require(find_spec("playwright"), "playwright")
    from playwright.sync_api import sync_playwright

    options = [
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *extra_options,
    ]
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=options) as browser,
    ):
        yield browser
