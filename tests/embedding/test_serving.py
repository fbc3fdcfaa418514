import json
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest


@pytest.fixture
def server():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/serving.py")
    with example["Server"](example["new_filter"](), 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def post(server, path, body):
    with closing(HTTPConnection("127.0.0.1", server.server_port)) as connection:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, json.load(response)


def test_it_learns_while_it_serves(server):
    message = {"text": "lunch pills", "label": "spam"}
    assert post(server, "/classify", message)[1]["label"] == "ham"
    with ThreadPoolExecutor(8) as clients:
        paths = ["/classify", "/feedback"] * 40
        assert {status for status, _ in clients.map(lambda p: post(server, p, message), paths)} == {
            200
        }
    assert server.model.class_count_.tolist() == [2, 42]
    assert post(server, "/classify", message)[1]["label"] == "spam"


@pytest.mark.parametrize("body", [[], {"text": 3}, {"text": "hi", "label": "Spam"}])
def test_bad_feedback_is_refused(server, body):
    assert post(server, "/feedback", body)[0] == 400
    assert server.model.class_count_.tolist() == [2, 2]


def test_a_correction_takes_the_mistake_back(server):
    before = server.model.feature_count_[0].sum()
    correction = {"text": "cheap pills", "label": "spam", "was": "ham"}
    assert post(server, "/feedback", correction)[0] == 400
    assert post(server, "/feedback", {"text": "cheap pills", "label": "ham"})[0] == 200
    assert post(server, "/feedback", correction)[0] == 200
    assert server.model.class_count_.tolist() == [2, 3]
    assert server.model.feature_count_[0].sum() == before
