"""The page at /, in Chromium."""

import base64
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from conftest import HOSTILE_KEY
from harness import Server, wait_until
from selenium import webdriver
from selenium.webdriver.support.select import Select

HOSTILE_NAME = "<script>document.title=1</script> a/b:c#?"
DROP = """
    const files = new DataTransfer();
    const bytes = Uint8Array.from(atob(arguments[0]), (letter) => letter.charCodeAt());
    files.items.add(new File([bytes], "picture.png"));
    const event = new DragEvent("drop", { dataTransfer: files, bubbles: true, cancelable: true });
    document.getElementById("drop").dispatchEvent(event);
"""


class Page(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ["--headless", "--no-sandbox", "--no-proxy-server", "--window-size=1300,1100"]:
            options.add_argument(flag)
        # The browser then reaches nothing but the server.
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def __getitem__(self, name):
        return self.find_element("id", name)

    def wait_for(self, name, text):
        wait_until(lambda: text in self[name].text)


@pytest.fixture(scope="module")
def page():
    with Page() as browser:
        yield browser


def test_choosing_a_model_and_trying_requests(page, server):
    page.get(server.url)
    page.wait_for("models", "half_plus_two")
    page.find_element("link text", "half_plus_two").click()
    page.wait_for("entries", "input x float32[?,1]")
    assert page["versions"].text == "123 available"
    wait_until(lambda: page["graph"].is_displayed() and page["graph"].get_property("naturalWidth"))

    page["send"].click()
    page.wait_for("answer", '{"outputs":[[2.0]]}')
    page.wait_for("traffic", "The mean is")
    Select(page["signature"]).select_by_visible_text("regress_x_to_y")
    page["send"].click()
    page.wait_for("answer", '{"results":[2.25]}')
    assert page.get_log("browser") == []

    page["request"].send_keys("oops")
    page["send"].click()
    page.wait_for("outcome", "400")
    assert "JSON Parse error" in page["answer"].text


def test_dropping_a_picture_on_a_model_with_hostile_names(page, models):
    green = tf.io.encode_png(np.full((20, 30, 3), [0, 255, 51], np.uint8)).numpy()
    with Server(models / "colours", f"--model_name={HOSTILE_NAME}") as server:
        page.get(server.url)
        page.wait_for("entries", HOSTILE_KEY)
        assert page["name"].text == page["models"].text == HOSTILE_NAME
        wait_until(page["graph"].is_displayed)

        page.execute_script(DROP, base64.b64encode(green).decode())
        page.wait_for("highest", "index 1 1.000")
        np.testing.assert_allclose(
            json.loads(page["answer"].text)["outputs"], [[0, 1, 0.2]], atol=1e-5
        )
        Select(page["range"]).select_by_visible_text("0 to 255")
        page.wait_for("highest", "index 1 255.0")
        assert page.title == "Rillet"
        assert page.find_elements("css selector", "body script, img:not([id])") == []


def test_the_page_can_be_turned_off(models):
    with Server(models / "colours", "--enable_page=false") as server:
        paths = ["/", "/overview", "/v1/models/colours/graph"]
        assert [server.http(path)[0] for path in paths] == [404, 404, 400]
