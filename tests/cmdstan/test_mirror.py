import io
import json
import os
import subprocess
import sys
import tarfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

from pybnp.cmdstan import conda_script

RECORD = {"name": "tiny", "version": "1", "build": "0", "build_number": 0, "subdir": "noarch"}


def package():
    content = io.BytesIO()
    files = {"info/index.json": json.dumps(RECORD), "info/files": "hello\n", "hello": "there"}
    with tarfile.open(fileobj=content, mode="w:bz2") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def test_a_mirror_that_fails_at_first_is_tried_again(tmp_path):
    index = {"info": {"subdir": "noarch"}, "packages": {"tiny-1-0.tar.bz2": RECORD}}
    served = {
        "/site/noarch/repodata.json": json.dumps(index).encode(),
        "/site/noarch/tiny-1-0.tar.bz2": package(),
    }
    asked = Counter()

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            asked[self.path] += 1
            status = 404 if self.path not in served else 503 if asked[self.path] == 1 else 200
            body = served[self.path] if status == 200 else b""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_HEAD(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}/site"
        try:
            subprocess.run(
                [sys.executable, "-P", conda_script.__file__, "tiny", tmp_path / "env", tmp_path],
                env=os.environ | {"PYBNP_CONDA_MIRROR": mirror, "NO_PROXY": "127.0.0.1"},
                check=True,
            )
        finally:
            server.shutdown()
    assert (tmp_path / "env" / "hello").read_text() == "there"
    assert [asked[path] for path in served] == [2, 2]
