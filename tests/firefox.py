"""Evaluating a script on a page in Firefox. Playwright drives only its own build, so this needs no driver."""

import json
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# The page is shown in a frame of each width, and the frames' parent reports back.
HARNESS = """<!doctype html><body><script>
const results = Promise.all(%(widths)s.map(width => new Promise(resolve => {
  const frame = Object.assign(document.createElement("iframe"), {src: %(page)s, width, height: 800});
  frame.onload = () => resolve((%(script)s)(frame.contentDocument));
  document.body.append(frame);
})));
results.then(values => fetch("/", {method: "POST", body: JSON.stringify(values)}));
</script>"""


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


def evaluate_in_firefox(page, script, widths):
    """What the function `script` makes of the document of the file `page`, at each of the widths."""
    answers = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    harness = HARNESS % {"widths": list(widths), "page": json.dumps(page.name), "script": script}
    page.with_name("harness.html").write_text(harness)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=page.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # With no name lookups, Firefox calls none of its own services.
        Path(profile, "user.js").write_text('user_pref("network.dns.disabled", true);')
        address = f"http://127.0.0.1:{server.server_port}/harness.html"
        arguments = [find_firefox(), "--headless", "--no-remote", "--profile", profile, address]
        with subprocess.Popen(arguments, env=os.environ | {"HOME": profile}, start_new_session=True) as browser:
            try:
                return answers.get(timeout=180)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
                server.shutdown()
