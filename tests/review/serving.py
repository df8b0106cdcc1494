"""Real servers: in a thread, which starts at once, or as `cbm review`, which can be killed."""

import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import requests

from cbm_components.review.server import create_server
from cbm_components.review.workspace import Workspace


class Api:
    def __init__(self, url):
        self.url = url

    def ask(self, method, path, **options):
        return requests.request(method, self.url + path, timeout=60, **options)

    def json(self, method, path, **options):
        response = self.ask(method, path, **options)
        assert response.ok, response.text
        return response.json()

    def save(self, case_id, answers, reader="Ann", **info):
        files = {"label": ("review.json", json.dumps({"answers": answers}))}
        form = {"params": json.dumps({"client_id": reader, **info})}
        return self.ask("PUT", "/datastore/label", params={"image": case_id}, files=files, data=form)

    def history(self, case_id):
        return self.json("GET", "/datastore/label/info", params={"label": case_id, "tag": "final"})["versions"]

    def wait_for_training(self, is_reached):
        return wait_for(lambda: is_reached(status := self.json("GET", "/train/")) and status)


def wait_for(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.1)
    raise TimeoutError


@contextmanager
def in_thread(model, cohort, **options):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        closing(Workspace(model, cohort / "manifest.csv", cohort / "reviews", **options)) as workspace,
    ):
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
    page.goto(f"{api.url}/review")
    page.get_by_label("Your name").fill(reader)
    page.get_by_label("Read blind").set_checked(blind)
    page.get_by_role("button", name="Start reading").click()
    return shown_case(page)


def shown_case(page, other_than=""):
    page.wait_for_selector("body:not(.loading)")
    page.locator("#case", has_not_text=other_than or None).wait_for()
    return page.inner_text("#case")


def answer_button(page, concept, word):
    return page.locator(f"[data-concept={concept}]").get_by_role("button", name=word, exact=True)


def score_on(page):
    return float(page.get_attribute("#malignancy", "data-exact"))
