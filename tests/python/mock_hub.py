"""A hub and its storage host on the loopback interface, which answer as the real ones do."""

import hashlib
import json
import re
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REPO = "acme/tiny"

Request = namedtuple("Request", "host method name authorization range")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, code, headers, body=b""):
        self.send_response(code)
        for key, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        name = re.sub(r"^/(api/resolve-cache/|.*?/resolve/[^/]*/)?", "", self.path)
        host = "hub" if self.server is hub.servers[0] else "storage"
        seen = self.headers["Authorization"], self.headers["Range"]
        hub.requests.append(Request(host, self.command, name, *seen))
        if host == "storage":
            self.send_file(hub, name, {"ETag": '"of-the-storage-host"'})
        elif self.path.startswith("/api/resolve-cache/"):
            self.send_file(
                hub, name, {"ETag": f'W/"{hub.etag(name)}"', "X-Repo-Commit": hub.commit}
            )
        elif self.path.startswith("/api/models/"):
            self.list_files(hub)
        else:
            self.resolve(hub, name)

    do_HEAD = do_GET

    def list_files(self, hub):
        if hub.refusal:
            self.reply(*hub.refusal)
        elif hub.mirror:
            self.reply(404, {})
        elif self.path != f"/api/models/{REPO}/revision/main":
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        else:
            listing = {"sha": hub.commit, "siblings": [{"rfilename": name} for name in hub.files]}
            self.reply(200, {}, json.dumps(listing | hub.listing).encode())

    def resolve(self, hub, name):
        repo, _, rest = self.path[1:].partition("/resolve/")
        known = {"X-Repo-Commit": hub.commit}
        if hub.refusal:
            self.reply(*hub.refusal)
        elif repo == "acme/old-name":
            self.reply(307, {"Location": f"/{REPO}/resolve/{rest}"}, b"moved")
        elif repo != REPO:
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif rest.split("/")[0] not in ("main", hub.commit):
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif name not in hub.files:
            self.reply(404, {} if hub.mirror else {"X-Error-Code": "EntryNotFound", **known})
        elif hub.mirror:
            self.send_file(hub, name, {"ETag": f'"{hub.etag(name)}"', **known})
        else:
            known["X-Linked-Etag"] = f'"{hub.etag(name)}"'
            if name.endswith((".safetensors", ".gguf")):
                known["X-Linked-Size"] = len(hub.files[name])
                self.reply(302, {"Location": f"{hub.storage_url}/{name}", **known}, b"found")
            else:
                self.reply(307, {"Location": f"/api/resolve-cache/{name}", **known}, b"moved")

    def send_file(self, hub, name, headers):
        body, code = hub.files[name], 200
        if self.command == "HEAD":
            self.reply(code, headers | hub.head_headers, body)
            return
        if self.headers["Range"] and hub.ranges:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            body, code = body[start:], 206
        if hub.faults.get(name):
            hub.faults[name].pop(0)(self, code, headers, body)
        else:
            self.reply(code, headers, body)


def cut(size, announce=True):
    """A fault: the connection closes after `size` bytes of the body."""

    def send(handler, code, headers, body):
        length = {"Content-Length": len(body) if announce else None}
        handler.reply(code, headers | length, body[:size])
        handler.close_connection = True

    return send


def stall(size):
    """A fault: after `size` bytes, the rest waits for the hub's `resume` event."""

    def send(handler, code, headers, body):
        handler.reply(code, headers | {"Content-Length": len(body)}, body[:size])
        handler.server.hub.resume.wait()
        handler.wfile.write(body[size:])

    return send


class MockHub:
    """Serves the files of `folder` as REPO. Tests change its attributes."""

    def __init__(self, folder):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.commit = "c0ffee00" * 5
        self.etags = {}  # by name, in place of the true ones
        self.faults = {}  # by name, one for each of the next downloads
        self.head_headers = {}
        self.refusal = None  # the status and headers of every answer
        self.mirror = False  # no redirects, no lists of files, and bare 404s
        self.listing = {}  # in place of its true fields
        self.ranges = True
        self.resume = threading.Event()
        self.requests = []
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def etag(self, name):
        return self.etags.get(name, hashlib.sha256(self.files[name]).hexdigest())

    def downloads(self):
        """The requests for weights that reached the storage host."""
        return [r for r in self.requests if (r.host, r.method) == ("storage", "GET")]

    def close(self):
        self.resume.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()
