"""The status page in headless Chromium. LINALGD_SCREENSHOTS names a folder to keep pictures in."""

import os
import re
from pathlib import Path

import linalgd
import numpy as np
import pytest
import scipy.sparse
from selenium import webdriver
from selenium.webdriver.support.select import Select

from tests.http.checks import eventually
from tests.http.team import counting, outcome, start, team, use_of
from tests.service import Server, without_proxy
from tests.tools import run


class Page:
    def __init__(self, browser, server):
        self.browser, self.url = browser, f"{server.url}/"
        self.show(1280, "light")
        browser.get("about:blank")
        browser.get_log("browser")
        browser.get(self.url)

    def show(self, width, scheme):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def value(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def expect(self, selector, pattern):
        """Waits for visible text."""
        shown = f"[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility())"
        eventually(lambda: re.search(pattern, self.value(f"{shown}.map(e => e.innerText).join()")))

    def enter(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def preview(self, name):
        self.expect("#tensors", name)
        self.browser.find_element("xpath", f"//button[.='{name}']").click()
        self.expect("#preview figcaption", f"^{name}\n")
        return self.find("#preview figcaption").text


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = "/usr/bin/chromium"
    for flag in ["headless", "no-sandbox", "no-proxy-server", "disable-background-networking"]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as driver:
        yield driver


@pytest.fixture
def server():
    with Server("--backend", "cpu") as running:
        yield running


@pytest.fixture
def page(browser, server):
    opened = Page(browser, server)
    opened.expect("#state", "ready")
    opened.expect("#curl", "solve")
    return opened


def test_it_is_live_and_takes_nothing_from_other_hosts(server, page):
    page.expect("#devices", "Device 0: CPU")
    page.expect("#rate", "all 0\\s+failed 0")
    page.expect("#pool", "busy 0\\s+waiting 0\\s+contexts 4")
    server.put("x", np.ones(1 << 20))
    page.expect("#memory", "device 8 MiB")
    eventually(
        lambda: (
            server.post("abs").status and re.search("failed [1-9]", page.value("rate.innerText"))
        )
    )
    assert page.value("document.querySelector('#memory path').getTotalLength()") > 1
    loaded = page.value("performance.getEntriesByType('resource').map(e => e.name)")
    assert all(name.startswith(page.url) for name in loaded)
    assert page.browser.get_log("browser") == []
    assert "default-src 'self'" in server.request("GET", "/").headers["Content-Security-Policy"]
    assert server.request("GET", "/page/absent.js").status == 404
    server.process.terminate()
    page.expect("#state", "no answer")


def test_a_dropped_or_chosen_file_is_stored(server, page, tmp_path):
    def drop(name, text):
        script = """const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([arguments[1]], arguments[0]));
            document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));"""
        page.browser.execute_script(script, name, text)

    drop("My data (2).CSV", "<b>x</b>;y\n1,5;\n")
    page.expect("#stored", "line 2, column 2 .* empty=nan")
    page.enter("#options", "empty=nan\n")
    page.expect("#stored", "Stored My_data_2_, 1×2\nColumns: <b>x</b>, y\nNote: skipped")
    page.expect("#tensors", "My_data_2_")
    drop("My data (2).txt", "7\n8\n")
    page.expect("#stored", "is taken")
    assert server.fetch("My_data_2_")[0, 0] == 1.5
    page.find("#replace").click()
    page.find("#again button").click()
    page.expect("#stored", "Stored My_data_2_, 2$")
    np.savez(tmp_path / "model.npz", w=np.ones((2, 2)), b=np.ones(2))
    for says in "2 tensors as model", "is taken":
        page.find("#file").send_keys(str(tmp_path / "model.npz"))
        page.expect("#stored", says)
    assert list(server.locations()) == ["My_data_2_", "model.b", "model.w"]


def test_every_kind_of_tensor_has_a_preview(page):
    c = linalgd.Client(page.url, namespace="team")
    page.enter("#namespace", "team")
    for name, x, says in [
        ("scalar", 3, "From 3 (dark) to 3"),
        ("empty", np.ones((0, 3)), "It is empty"),
        ("stack", np.full((2, 1000, 3), 3 + 4j), "[0,::8,::1], as magnitudes.\nFrom 5 "),
        ("sparse", -2 * scipy.sparse.eye_array(50_000), "391×391 block.\nFrom 0 (dark) to 2 "),
        ("ramp", [[0, 1], [np.nan, 0]], "Pink is NaN"),
    ]:
        c.put(name, x)
        assert says in page.preview(name)
    read = "[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 2, 2).data]"
    dark, light, pink, again = np.reshape(page.value(read), (4, 4)).tolist()
    assert dark == again
    assert sum(dark) + 300 < sum(light)
    assert pink == [255, 0, 170, 255]


def test_every_operation_runs_from_its_example(server, page):
    operations = Select(page.find("#op"))
    assert {option.text for option in operations.options} == set(
        server.get("/v1/stats")["operations"]
    )
    for option in operations.options:
        page.value(f"op.value = '{option.text}', op.onchange(), document.forms.try.requestSubmit()")
        page.expect("#outcome", "^200 in")


def test_a_users_text_stays_text_on_the_page_and_in_the_curl_command(page):
    text = "<img src=x>'$(false)"
    page.enter("#body", f'{{"{text}": 1}}')
    page.find("#try button").click()
    page.expect("#reply", re.escape(text))
    assert page.value("document.images.length") == 0
    said = run("bash", "-c", page.find("#curl").text, env=without_proxy())
    assert said.strip() == page.find("#reply").text


def test_it_asks_for_a_key(browser, tmp_path):
    (tmp_path / "keys").write_text("lab:plain-key\nops:admin-key:admin\n")
    with Server("--backend", "cpu", "--api-keys", str(tmp_path / "keys")) as server:
        page = Page(browser, server)
        page.expect("#why", "needs an API key")
        page.enter("#key", "wrong\n")
        page.expect("#why", "does not know")
        page.enter("#key", "plain-key\n")
        page.expect("#why", "need an admin key")
        page.expect("#curl", "Bearer")
        assert "plain-key" not in browser.page_source
        env = without_proxy(LINALGD_API_KEY="plain-key")
        assert '"result"' in run("bash", "-c", page.find("#curl").text, env=env)
        page.enter("#key", "admin-key\n")
        page.expect("#pool", "contexts 4")
        page.find("#forget").click()
        page.expect("#why", "needs an API key")


def test_it_shows_jobs_and_cancels_them(server, page):
    # Ended jobs are listed in the order of their ends, so one ends before the next starts.
    done = start(server, "abs", x=1)
    assert outcome(server, done).status == 200
    endless = start(server, headers={"X-Request-Id": "<b>x"}, **counting())
    outcome(server, start(server, "inv", a=[[0]]))
    page.expect("#jobs", r"program <b>x\s.*running\s+iteration [\d,]+ of 1,000,000,000\s+Cancel")
    page.expect("#jobs", "failed: singular_matrix")
    assert page.value("[...document.querySelectorAll('#jobs progress')].map(e => e.value)")[2] == 1
    button = page.find("#jobs button")
    eventually(lambda: page.value("document.querySelector('#jobs progress').value") > 0)
    button.click()
    page.expect("#jobs", "cancelled")
    assert server.get(endless)["state"] == "cancelled"
    page.find("#jobs tr:last-child button").click()
    eventually(lambda: server.request("GET", done).status == 404)
    assert page.browser.get_log("browser") == []


def test_an_admin_sees_the_key_names_and_frees_one(browser):
    with team("cpu") as (ops, a, _, _):
        a.put("private-name", np.ones(1 << 17))
        page = Page(browser, ops)
        page.expect("#why", "needs an API key")
        page.enter("#key", "b-key\n")
        page.expect("#why", "need an admin key")
        assert not page.find("#callers-card").is_displayed()
        page.enter("#key", "ops-key\n")
        page.expect("#callers", r"^a\s+1 MiB in 1\s")
        assert "private-name" not in browser.page_source
        page.find("#callers button").click()
        browser.switch_to.alert.dismiss()
        assert use_of(ops, "a")["tensors"] == 1
        page.find("#callers button").click()
        browser.switch_to.alert.accept()
        page.expect("#callers", r"^a\s+0 B in 0\s")


def test_it_fits_a_desk_and_a_phone_in_light_and_dark(server, page):
    server.put("a-name-that-is-long-" * 6, np.eye(40))
    page.preview("a-name-that-is-long-" * 6)
    page.find("#try button").click()
    page.expect("#reply", "result")
    start(server, **counting(100_000))
    page.expect("#jobs", "succeeded")
    for width, scheme in [(1280, "light"), (1280, "dark"), (360, "light"), (360, "dark")]:
        page.show(width, scheme)
        assert page.value("document.documentElement.scrollWidth") <= width
        red = int(re.findall(r"\d+", page.value("getComputedStyle(document.body).background"))[0])
        assert (red > 128) == (scheme == "light")
        if folder := os.environ.get("LINALGD_SCREENSHOTS"):
            page.find("body").screenshot(str(Path(folder) / f"{width}-{scheme}.png"))
