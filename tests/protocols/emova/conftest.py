import json
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from tests.support import serving


@pytest.fixture
def scripted(fresh_cache):
    """An endpoint on loopback whose answer is `answer(content)`. An int is an HTTP error."""
    state = SimpleNamespace(answer=None, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.asked.append(content := body["messages"][0]["content"])
            answer = state.answer(content)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    with serving(Handler) as url:
        state.system = f"api:scripted@{url}/v1"
        yield state
