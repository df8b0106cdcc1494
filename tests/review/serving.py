"""Real servers: in a thread, which starts at once, or as `cbm review`, which can be killed."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import requests
from playwright.sync_api import expect

from cbm_components.data.manifest import manifest_in_folder
from cbm_components.review.server import create_server
from cbm_components.review.workspace import Workspace


class Api:
    def __init__(self, url):
        self.url, self.port = url, int(url.rpartition(":")[2])

    def ask(self, method, path, **options):
        return requests.request(method, self.url + path, timeout=60, **options)

    def json(self, method, path, **options):
        response = self.ask(method, path, **options)
        assert response.ok, response.text
        return response.json()

    def save(self, case_id, answers, reader="Ann", own=(), **info):
        files = {"label": ("review.json", json.dumps({"answers": answers, **dict(own)}))}
        form = {"params": json.dumps({"client_id": reader, **info})}
        return self.ask("PUT", "/datastore/label", params={"image": case_id}, files=files, data=form)

    def history(self, case_id):
        return self.json("GET", "/datastore/label/info", params={"label": case_id, "tag": "final"})["versions"]

    def tell(self, route, reader="Ann", **body):
        return self.ask("POST", f"/review/{route}", json={"client_id": reader, **body})

    def infer(self, model, image, query="", **params):
        return self.ask("POST", f"/infer/{model}?{query}", params={"image": image}, data={"params": json.dumps(params)})

    def export(self):
        return Path(self.json("POST", "/review/export")["folder"])

    def wait_for_training(self, is_reached):
        return wait_for(lambda: is_reached(status := self.json("GET", "/train/")) and status)


def wait_for(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.03)
    raise TimeoutError


@contextmanager
def in_thread(model, folder, port=0, **options):
    """Serves the folder's manifest, or else its images."""
    data = manifest_in_folder(folder) or folder
    with (
        socket.create_server(("127.0.0.1", port)) as listener,
        closing(Workspace(model, data, folder / "reviews", **options)) as workspace,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = create_server(workspace)
        thread = threading.Thread(target=server.run, args=([listener],))
        api = Api(f"http://127.0.0.1:{listener.getsockname()[1]}")
        thread.start()
        try:
            yield api
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def as_command(model, cohort, *options):
    """Yields the API and the process, and ends by killing it."""
    arguments = map(str, ["review", model, cohort, "--port", 0, *options])
    command = [sys.executable, "-c", "from cbm_components.cli import main; main()", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Api(process.stdout.readline().split()[-1].removesuffix("/review")), process
        finally:
            process.kill()


def sign_in(page, api, reader="Ann", *, blind=False):
    """In a new sitting. Returns the case that opens."""
    if page.url.startswith("http"):
        page.evaluate("sessionStorage.clear()")
    page.goto(f"{api.url}/review")
    page.get_by_label("Your name").fill(reader)
    if blind:
        page.get_by_label("Read blind").check()
    page.keyboard.press("Enter")
    return shown_case(page)


def shown_case(page, other_than=None):
    case = page.locator("body:not(.loading, [aria-busy=true]) #case")
    expect(case).to_have_count(1)
    if other_than:
        expect(case).not_to_have_text(other_than)
    return page.text_content("#case")


def go_to(page, case_id):
    press(page, "/")
    page.keyboard.type(f"{case_id}\n")
    expect(page.locator("body:not(.loading) #case")).to_have_text(case_id)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def press_at_once(page, *keys):
    """Before the page can hear from the server."""
    event = "new KeyboardEvent('keydown', {key, bubbles: true})"
    page.evaluate(f"keys => keys.map(key => document.body.dispatchEvent({event}))", keys)


def drag(page, start, end, canvas="#canvas"):
    """From one place to another, each in pixels from the canvas's middle."""
    box = page.locator(canvas).bounding_box()
    middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(middle[0] + start[0], middle[1] + start[1])
    page.mouse.down()
    page.mouse.move(middle[0] + end[0], middle[1] + end[1], steps=2)
    page.mouse.up()


def saved(page, api, case_id):
    """The last review of the case, once the page has nothing more to save."""
    expect(page.locator("body:not([aria-busy=true]) #save-state")).to_have_text("Saved")
    return api.history(case_id)[-1]


def saved_answers(page, api, case_id):
    return saved(page, api, case_id)["answers"]


def answer_button(page, concept, word):
    return page.locator(f"[data-concept={concept}]").get_by_role("button", name=word, exact=True)


def score_on(page):
    return float(page.get_attribute("#malignancy", "data-exact"))
