import io
import json
import os
import shutil
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from everloop.domain.errors import SetupError
from everloop.settings import Settings
from tests.workspace.bench import needs_bubblewrap
from tests.workspace.sandboxes.rig import Rig, needs_curl

# Commands reach 127.0.0.1 directly, so the servers outside listen on another loopback address.
HOST = "127.0.0.2"


class Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        echo = f"{self.path} {self.headers['Host']} {len(self.rfile.read(int(self.headers['Content-Length'])))}"
        self.send_response(200)
        self.send_header("Content-Length", str(len(echo)))
        self.end_headers()
        self.wfile.write(echo.encode())

    def log_message(self, *_):
        self.server.requests += 1


@contextmanager
def serving(folder, host=HOST, certificate=None):
    with ThreadingHTTPServer((host, 0), partial(Files, directory=folder)) as server:
        server.requests, server.address = 0, f"{host}:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/hello").write_text("Hello.\n")
    return tmp_path / "site"


@pytest.fixture
def secure(tmp_path, site):
    """Serves the site over HTTPS. Yields its URL, and a rig that lists it and has its certificate as `ca`."""
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    # Through a proxy, npm checks the certificate of an IP address against the name localhost.
    making = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    making += [
        "-subj",
        "/CN=index",
        "-addext",
        f"subjectAltName=IP:{HOST},DNS:localhost",
        "-keyout",
        key,
        "-out",
        certificate,
    ]
    subprocess.run(making, check=True, capture_output=True)
    key.write_text(key.read_text() + certificate.read_text())
    with serving(site, certificate=key) as server:
        rig = Rig(tmp_path, network=server.address, outbound_allow=[HOST])
        shutil.copy(certificate, rig.root / "ca")
        yield f"https://{server.address}", rig


@needs_bubblewrap
@needs_curl
def test_a_command_reaches_the_listed_hosts_and_no_others(tmp_path, site):
    with serving(site) as listed, serving(site, "127.0.0.3") as other, serving(site) as other_port:
        rig = Rig(tmp_path, network=f"{listed.address}, *.listed.example", outbound_allow=["127.0.0.0/8"])
        assert rig.run(f"curl -s {listed.address}/hello; curl -sp {listed.address}/hello") == "Hello.\nHello."
        posted = rig.run(f"head -c 2M /dev/zero | curl -s --data-binary @- -H 'Host: x' '{listed.address}/a%2Fb?c=%20'")
        assert posted == f"/a%2Fb?c=%20 {listed.address} {2**21}"
        for host in (other.address, other_port.address, "listed.example", "a.listed.example:22"):
            refusal = f"{host} is not among the hosts that the operator lists in EVERLOOP_WORKSPACE_NETWORK."
            assert rig.run(f"curl -s http://{host}/hello") == f"{refusal}\n{refusal}"
            assert rig.run(f"curl -s https://{host}/hello") == refusal
        assert rig.run(f"curl -s --noproxy '*' {listed.address}; echo $?") == "7"
        assert other.requests == other_port.requests == 0


@needs_bubblewrap
@needs_curl
def test_a_listed_name_reaches_a_private_address_only_if_the_operator_allows_it(tmp_path, site):
    with serving(site, "127.0.0.1") as server:
        host = f"localhost:{server.server_port}"
        fetch = f"curl -s --noproxy '' http://{host.upper()}/hello"
        refusal = "localhost has no public address, and EVERLOOP_OUTBOUND_ALLOW does not list it."
        assert refusal in Rig(tmp_path, network=host).run(fetch) and server.requests == 0
        for allowed in ("localhost", "127.0.0.1"):
            assert Rig(tmp_path, network=host, outbound_allow=[allowed]).run(fetch) == "Hello."


@pytest.mark.slow
@needs_bubblewrap
@needs_curl
def test_localhost_is_the_sandboxs_own(tmp_path):
    script = (
        "echo mine > a; python3 -m http.server 8000 &>/dev/null & until curl -sf localhost:8000/a; do sleep .1; done"
    )
    assert Rig(tmp_path, network="listed.example").run(f"{script}; disown; kill $!; yes | head -1") == "mine\ny"


@pytest.mark.slow
@needs_bubblewrap
def test_pip_installs_a_package(site, secure):
    url, rig = secure
    if "No module named" in rig.run("python3 -c 'import pip; print(pip)'"):
        pytest.skip("the Python that runs the tests has no pip")
    (site / "simple/greeting").mkdir(parents=True)
    with zipfile.ZipFile(site / "simple/greeting/greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "print('Hello from the index.')")
        wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeting-1.0.dist-info/RECORD", "")
    install = f"python3 -m pip install -q --target . --disable-pip-version-check --cert ca -i {url}/simple greeting"
    seen = rig.run(f"{install} && python3 -m greeting")
    assert seen.endswith("Hello from the index."), seen


@pytest.mark.slow
@needs_bubblewrap
def test_git_clones_over_https(site, secure):
    url, rig = secure
    making = (
        "git init -q .; git add .; git -c user.name=a -c user.email=a@example.com commit -qm a; git update-server-info"
    )
    subprocess.run(["bash", "-ec", making], cwd=site, check=True, env={"PATH": os.environ["PATH"]})
    assert rig.run(f"GIT_SSL_CAINFO=$PWD/ca git clone -q {url}/.git copy; cat copy/hello") == "Hello."


@pytest.mark.slow
@needs_bubblewrap
def test_npm_installs_a_package(site, secure):
    url, rig = secure
    if rig.run("command -v npm || echo missing") == "missing":
        pytest.skip("npm is not among the system's programs")
    manifest = {"name": "greeting", "version": "1.0.0"}
    with tarfile.open(site / "greeting.tgz", "w:gz") as package:
        for name, text in {"package.json": json.dumps(manifest), "index.js": "console.log('Hello.')"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{url}/greeting.tgz"}}}
    (site / "greeting").write_text(
        json.dumps({"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    )
    install = f"npm install --no-audit --fetch-retries 0 --no-update-notifier --cafile ca --registry {url} greeting"
    seen = rig.run(f"{install} && node node_modules/greeting")
    assert seen.endswith("Hello."), seen


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("true", True), ("False\r", False), ("1", True), ("off", False), (",", False)),
        ("PyPI.org., *.npmjs.org,git:8443,", ["pypi.org", "*.npmjs.org", "git:8443"]),
    ],
)
def test_the_setting_is_a_switch_or_a_list(monkeypatch, text, value):
    monkeypatch.setenv("EVERLOOP_WORKSPACE_NETWORK", text)
    assert Settings().workspace_network == value


@pytest.mark.parametrize("text", ["https://pypi.org", "*", "a.org b.org", "10.0.0.0/8", "a.org:99999", "true,a.org"])
def test_an_entry_that_is_not_a_host_is_refused(text):
    with pytest.raises(ValidationError, match="is not a host"):
        Settings(workspace_network=text)


def test_a_list_of_hosts_is_refused_without_a_sandbox(tmp_path):
    with pytest.raises(SetupError, match="lists hosts, which needs a sandbox"):
        Rig(tmp_path, sandbox="off", network="pypi.org")
