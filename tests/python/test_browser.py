"""The WebGPU shaders in headless Chromium, on its software adapter."""

import http.server
import json
import queue
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

pytestmark = pytest.mark.browser

SCRIPT = Path(__file__).parents[1] / "webgpu" / "browser.js"
FLAGS = [
    "--headless",
    "--no-sandbox",  # which root needs; it sees only this test's page
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--disable-gpu-watchdog",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def serve(pages, reports):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            kind, text = pages.get(self.path, ("text/plain", ""))
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_POST(self):
            reports.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.do_GET()

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def test_shaders_compile_and_give_the_cpus_answers(build_dir, tmp_path):
    chromium = shutil.which("chromium")
    shaders = {path.name: path.read_text() for path in (build_dir / "shaders").glob("*.wgsl")}
    if not chromium or not shaders:
        pytest.skip("needs chromium, and a build with the WebGPU back end")
    printed = subprocess.check_output([build_dir / "tests" / "test_browser_cases"], text=True)
    cases = [line for line in printed.splitlines() if line.startswith("{")]
    pages = {
        "/": ("text/html", '<script type="module" src="browser.js"></script>'),
        "/browser.js": ("text/javascript", SCRIPT.read_text()),
        "/shaders": ("application/json", json.dumps(shaders)),
        "/cases": ("application/json", f"[{','.join(cases)}]"),
    }
    reports = queue.Queue()
    with serve(pages, reports) as server:
        page = f"http://127.0.0.1:{server.server_port}/"
        command = [chromium, *FLAGS, f"--user-data-dir={tmp_path}", page]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
            try:
                report = reports.get(timeout=1200)
            finally:
                browser.terminate()
                server.shutdown()
    print(report)
    assert not report["errors"], "\n".join(error[:1000] for error in report["errors"])
    assert report["compiled"] == len(shaders)
    assert report["runs"] == 2 * len(cases) > 0
