"""A threaded HTTP spam filter that learns from feedback while it serves. It needs no lock.

    python serving.py --port 8000
    curl localhost:8000/classify --json '{"text": "win a free prize"}'
    curl localhost:8000/feedback --json '{"text": "cheap pills", "label": "ham"}'
    curl localhost:8000/feedback --json '{"text": "cheap pills", "label": "spam", "was": "ham"}'

With --model, it starts from that file if there is one, and saves to it on Ctrl-C.
"""

import argparse
import json
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastbayes

MOST_BYTES = 2**20
FIRST_MESSAGES = {
    "win a free prize now": "spam",
    "claim your free cash offer": "spam",
    "are we meeting for lunch today": "ham",
    "please send me the report": "ham",
}


def new_filter():
    model = fastbayes.TextNB(n_threads=1)
    return model.partial_fit(list(FIRST_MESSAGES), list(FIRST_MESSAGES.values()), ["ham", "spam"])


def classify(model, request):
    chances = model.predict_proba([request["text"]])[0]
    chances = dict(zip(model.classes_.tolist(), chances.tolist(), strict=True))
    return {"label": max(chances, key=chances.get), "spam": chances["spam"]}


def feedback(model, request):
    if request.get("label") not in ("ham", "spam"):
        raise ValueError('"label" must be "ham" or "spam".')
    if "was" in request:  # it corrects earlier feedback, and is refused if there was none
        model.unlearn([request["text"]], [str(request["was"])])
    model.partial_fit([request["text"]], [request["label"]])
    return {"learned": True}


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self):
        action = {"/classify": classify, "/feedback": feedback}.get(self.path)
        try:
            request = self.read_request()
            if action is None:
                self.reply(HTTPStatus.NOT_FOUND, {"error": "Post to /classify or /feedback."})
            else:
                self.reply(HTTPStatus.OK, action(self.server.model, request))
        except (ValueError, RecursionError) as error:
            self.reply(HTTPStatus.BAD_REQUEST, {"error": str(error)})

    def read_request(self):
        size = int(self.headers.get("Content-Length", 0))
        if not 0 < size <= MOST_BYTES:
            raise ValueError(f"The body must have 1 to {MOST_BYTES} bytes.")
        request = json.loads(self.rfile.read(size))
        # A web page cannot send this type to another site, so none can train the filter.
        if self.headers.get_content_type() != "application/json":
            raise ValueError("The Content-Type must be application/json.")
        if not isinstance(request, dict) or not isinstance(request.get("text"), str):
            raise ValueError('The body must be a JSON object with the string "text".')
        return request

    def reply(self, status, answer):
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, model, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.model = model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    path = arguments.model
    model = fastbayes.load(path) if path and path.exists() else new_filter()
    with Server(model, arguments.port) as server, suppress(KeyboardInterrupt):
        print(f"Serving on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
    if path:
        fastbayes.save(model, path)
