"""A real JupyterLab on loopback, and a notebook that is open in it."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

_SETTINGS = {
    "ServerApp.ip": "127.0.0.1",
    "ServerApp.port": 0,
    "ServerApp.allow_root": True,
    "ServerApp.open_browser": False,
    "LabApp.expose_app_in_browser": True,
    # These three would otherwise ask the internet.
    "LabApp.news_url": None,
    "LabApp.extension_manager": "readonly",
    "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
}
_PANEL = "window.jupyterapp?.shell.currentWidget"


@contextmanager
def jupyterlab(folder):
    """Serve a folder with none of the user's settings, and yield the server's URL and token."""
    home = folder / ".jupyter"
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    token = secrets.token_hex()
    environment = os.environ | dict.fromkeys(places, str(home)) | {"JUPYTER_TOKEN": token}
    options = [f"--{name}={value}" for name, value in _SETTINGS.items()]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment
    )
    try:
        # The page that opens a browser is written after the server's details.
        while not any(home.glob("jpserver-*-open.html")):
            assert server.poll() is None, "JupyterLab did not start"
            time.sleep(0.1)
        [details] = home.glob("jpserver-*.json")
        yield json.loads(details.read_text())["url"], token
    finally:
        server.terminate()
        server.wait()


class OpenNotebook:
    def __init__(self, browser, server, name):
        url, token = server
        self.page = browser.new_page()
        self.page.set_default_timeout(180_000)
        self.page.goto(f"{url}lab/tree/{name}?token={token}")
        self.page.wait_for_function(f"{_PANEL}?.sessionContext?.kernelDisplayStatus == 'idle'")

    def write(self, position, source):
        cell = f"{_PANEL}.model.cells.get({position}).sharedModel"
        self.page.evaluate(f"source => {cell}.setSource(source)", source)

    def run_all(self):
        """Choose Run All Cells, and return each code cell's outputs once the kernel is done."""
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        kernel = f"{_PANEL}.sessionContext.session.kernel"
        last_request = f"{kernel}.requestKernelInfo().then(() => null)"
        self.page.evaluate(last_request)
        cells = self.page.evaluate(f"{_PANEL}.model.toJSON().cells")
        return [cell["outputs"] for cell in cells if cell["cell_type"] == "code"]
