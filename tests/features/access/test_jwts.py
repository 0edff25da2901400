import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.features.access.people import Tenant
from tests.support.client import Api, ok, problem
from tests.support.model import unique
from tests.support.waiting import until

pytestmark = pytest.mark.slow


class Provider(ThreadingHTTPServer):
    """An identity provider."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issuer, self.fetches = f"https://{unique()}.example/", 0
        self.keys = {"first": ec.generate_private_key(ec.SECP256R1())}
        self.answer = None
        """A status and a body to answer with, in place of the keys. With no status, the connection closes."""
        Thread(target=self.serve_forever, daemon=True).start()

    def setting(self):
        url = f"http://127.0.0.1:{self.server_port}/{unique()}"
        return {"issuer": self.issuer, "audience": "shop", "jwks_url": url, "agents": ["default"]}

    def sign(self, kid="first", key=None, algorithm="ES256", **changes):
        claims = {"iss": self.issuer, "aud": "shop", "sub": "ann", "exp": time.time() + 600} | changes
        claims = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(claims, self.keys[kid] if key is None else key, algorithm, {"kid": kid})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        keys = [
            jwt.get_algorithm_by_name("RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256").to_jwk(
                key.public_key(), True
            )
            | {"kid": kid}
            for kid, key in self.server.keys.items()
        ]
        status, body = self.server.answer or (200, json.dumps({"keys": keys}))
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(tenant):
    with Provider() as server:
        tenant.set(jwt=server.setting())
        yield server
        server.shutdown()


def test_a_jwt_is_an_end_user_of_its_issuers_tenant_also_after_a_rotation(guarded, tenant, provider):
    ann = Api(guarded.url, provider.sign(aud=["other", "shop"]))
    ann.session().assert_still_works()
    assert [session["user"] for session in tenant.api.all("/sessions")] == ["ann"] and provider.fetches == 1
    problem(ann.get("/pending"), 403, "operators_only")

    provider.keys["second"] = rsa.generate_private_key(65537, 2048)
    rotated = Api(guarded.url, provider.sign("second", algorithm="RS256"))
    until(lambda: rotated.get("/sessions").status_code == 200)
    assert provider.fetches == 2
    taken = guarded.api.put(f"/tenants/{Tenant(guarded).id}", json={"jwt": provider.setting()})
    problem(taken, 409, "issuer_taken")


def test_a_jwt_that_is_not_right_in_every_way_is_refused_with_its_cause(guarded, provider):
    ok(Api(guarded.url).get("/sessions", headers={"Authorization": f"Bearer {provider.sign()}"}))
    for token, cause in (
        (provider.sign(exp=time.time() - 60), "expired"),
        (provider.sign(exp=None), "exp"),
        (provider.sign(nbf=time.time() + 600), "not yet valid"),
        (provider.sign(aud="other"), "`aud` is 'other'"),
        (provider.sign(aud={"shop": 1}), "`aud` is"),
        (provider.sign(aud=None), "no `aud`"),
        (provider.sign(aud=None, azp="shop"), "`audience_claim` is not `azp`"),
        (provider.sign(iss="https://other.example/"), "`iss` is 'https://other.example/'"),
        (provider.sign(sub=None), "`sub`"),
        (provider.sign(sub="a" * 257), "`sub`"),
        (provider.sign(client_id="ann"), "machine"),
        (provider.sign(key=ec.generate_private_key(ec.SECP256R1())), "Signature"),
        (provider.sign(key="a secret that anybody could have chosen", algorithm="HS256"), "'HS256'"),
        (provider.sign(key=rsa.generate_private_key(65537, 2048), algorithm="RS256"), "Not an RSA key"),
        (provider.sign(key="", algorithm="none"), "'none'"),
        (provider.sign("unknown", key=provider.keys["first"]), "key 'unknown'"),
        ("a.b.c", "cannot be decoded"),
        ("undefined", "not the admin key"),
    ):
        refused = guarded.api.get("/sessions", headers={"Authorization": f"Bearer {token}"})
        assert cause in problem(refused, 401, "unauthorized")["detail"]


def test_a_key_set_that_cannot_be_read_is_an_outage_and_not_a_bad_login(guarded, tenant, provider):
    ann = Api(guarded.url, provider.sign())
    for provider.answer, cause in (
        ((None, ""), "could not be reached"),
        ((404, '{"keys": []}'), "status 404"),
        ((200, "<html>"), "not a key set"),
        ((200, '{"issuer": "a discovery document"}'), "not a key set"),
    ):
        tenant.set(jwt=provider.setting())
        refused = ann.get("/sessions")
        assert cause in problem(refused, 503, "key_set_unavailable")["detail"] and "retry-after" in refused.headers
    provider.answer = None
    until(lambda: ann.get("/sessions").status_code == 200)


def test_scopes_come_from_the_tenants_settings_and_never_from_a_claim(guarded, tenant, provider):
    everything = ["timers", "tasks", "search", "memories"]
    ann = Api(guarded.url, provider.sign(scope=" ".join(everything), scp=everything, scopes=everything))
    problem(ann.get("/users/ann/entries"), 403, "missing_scope")
    tenant.set(jwt=provider.setting() | {"scopes": ["memories"]})
    assert ok(ann.get("/me"))["user"]["scopes"] == ["memories"] and ann.all("/users/ann/entries") == []
