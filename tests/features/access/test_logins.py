"""Each sample in the guide to logins, with tokens in the shapes that its provider issues."""

import json
import re
import time
from datetime import UTC, datetime

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.features.access.people import Tenant
from tests.features.access.test_jwts import Provider
from tests.support.client import Api, ok, problem
from tests.support.service import ROOT

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs/guides/logins.md").read_text()
SAMPLES = {
    name: json.loads(body)["jwt"]
    for name, body in re.findall(r"^## (\w+)\n[^#]*?```json\n(.*?)```", GUIDE, re.M | re.S)
}
UUID = "123e4567-e89b-12d3-a456-426614174000"
# Each provider has the claims of a login, changes to them that are a login too, and changes that are refused with a
# cause. `header` changes the header instead, and None leaves a claim out.
TOKENS = {
    # From `JwtPayload` in @clerk/shared 4.49, and `jwtCategories.ts` and `assertions.ts` in @clerk/backend 3.29.
    "Clerk": (
        {"iss": "https://clerk.shop.example", "sub": "user_2a", "azp": "https://shop.example", "sid": "sess_2b"}
        | {"v": 2, "sts": "active", "header": {"cat": "cl_B7d4PD111AAA"}},
        [{"azp": "https://www.shop.example"}],
        [
            ({"azp": "https://blog.shop.example"}, "`azp` is 'https://blog.shop.example'"),
            ({"azp": None}, "no `azp`"),
            ({"sts": "pending"}, "pending"),
            ({"sid": None, "header": {"cat": "cl_B7d4PD222AAA"}}, "template"),
            ({"aud": "convex"}, "made for the `aud` 'convex'"),
            ({"sub": "mch_2c", "azp": None, "header": {"cat": "cl_B7d4PD333AAA"}}, "no `azp`"),
        ],
    ),
    # From `jwt-model.d.ts` and `cognito-verifier.js` in aws-jwt-verify 5.2.
    "Cognito": (
        {"iss": "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_AbCdEfGhI", "sub": UUID, "username": "ann"}
        | {"token_use": "access", "client_id": "1example23456789", "scope": "openid"},
        [],
        [
            ({"client_id": "2other"}, "`client_id` is '2other'"),
            ({"token_use": "id", "aud": "1example23456789", "client_id": None, "username": None}, "made for the `aud`"),
            ({"username": None}, "machine"),
            ({"iss": "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_Other"}, "no tenant"),
        ],
    ),
    # From auth0.com/docs/secure/tokens/access-tokens/access-token-profiles.
    "Auth0": (
        {"iss": "https://shop.eu.auth0.com/", "sub": "auth0|123456", "azp": "K1AUP", "scope": "openid profile"}
        | {"aud": ["https://agents.example", "https://shop.eu.auth0.com/userinfo"]},
        [{"aud": "https://agents.example", "azp": None, "client_id": "K1AUP", "header": {"typ": "at+jwt"}}],
        [
            ({"aud": "K1AUP"}, "`aud` is 'K1AUP'"),
            ({"aud": ["https://billing.example", "https://shop.eu.auth0.com/userinfo"]}, "billing"),
            ({"sub": "K1AUP@clients"}, "machine"),
        ],
    ),
    # From supabase.com/docs/guides/auth: `jwt-fields` and `oauth-server/token-security`.
    "Supabase": (
        {"iss": "https://project-ref.supabase.co/auth/v1", "sub": UUID, "aud": "authenticated", "session_id": UUID}
        | {"role": "authenticated", "aal": "aal1", "is_anonymous": False},
        [],
        [
            ({"is_anonymous": True}, "anonymous"),
            ({"client_id": "9a8b7c6d"}, "OAuth client"),
            ({"role": "anon", "aud": "anon", "sub": None}, "`aud` is 'anon'"),
            ({"iss": "https://other-ref.supabase.co/auth/v1"}, "no tenant"),
        ],
    ),
    # From `token-verifier.js` and `DecodedIdToken` in firebase-admin 14.7. All projects' tokens have the same keys.
    "Firebase": (
        {"iss": "https://securetoken.google.com/shop-1234", "sub": "u8Kq", "aud": "shop-1234"}
        | {"firebase": {"identities": {}, "sign_in_provider": "password"}},
        [],
        [
            ({"firebase": {"identities": {}, "sign_in_provider": "anonymous"}}, "anonymous"),
            ({"iss": "https://securetoken.google.com/other", "aud": "other"}, "no tenant"),
            ({"aud": "other"}, "`aud` is 'other'"),
            ({"iss": "https://session.firebase.google.com/shop-1234"}, "no tenant"),
        ],
    ),
}


def certificate(key):
    name = x509.Name.from_rfc4514_string("CN=securetoken.system.gserviceaccount.com")
    start, end = datetime(2020, 1, 1, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end).sign(key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM).decode()


@pytest.fixture
def login(request, guarded, tenant):
    """Gives the tenant a provider's sample, and returns a function that makes a client with one of its tokens."""
    name = request.getfixturevalue("name")
    algorithm = "ES256" if name == "Supabase" else "RS256"
    key = ec.generate_private_key(ec.SECP256R1()) if algorithm == "ES256" else rsa.generate_private_key(65537, 2048)

    def client(changes):
        claims = {"iat": int(time.time()), "exp": int(time.time()) + 600} | TOKENS[name][0] | changes
        header = {"kid": "one"} | claims.pop("header", {})
        return Api(guarded.url, jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, header))

    with Provider() as provider:
        provider.keys = {"one": key}
        provider.answer = (200, json.dumps({"one": certificate(key)})) if name == "Firebase" else None
        tenant.set(jwt=SAMPLES[name] | {"jwks_url": provider.setting()["jwks_url"]})
        yield client
        tenant.set(jwt=None)
        provider.shutdown()


@pytest.mark.parametrize("name", [*TOKENS | SAMPLES])
def test_a_providers_sample_takes_its_users_logins_and_no_other_token(tenant, login, name):
    claims, accepted, refused = TOKENS[name]
    login({}).session().assert_still_works()
    assert [session["user"] for session in tenant.api.all("/sessions")] == [claims["sub"]]
    for changes in accepted:
        assert len(login(changes).all("/sessions")) == 1
    for changes, cause in refused:
        assert cause in problem(login(changes).get("/sessions"), 401, "unauthorized")["detail"]


@pytest.mark.parametrize("name", ["Supabase"])
def test_a_tenant_may_let_anonymous_users_in(guarded, tenant, login, name):
    tenant.set(jwt=ok(guarded.api.get(f"/tenants/{tenant.id}"))["spec"]["jwt"] | {"allow_anonymous": True})
    ok(login({"is_anonymous": True}).get("/sessions"))


@pytest.mark.parametrize("name", ["Auth0"])
def test_an_email_address_names_a_user_unless_it_is_unverified_or_a_machines(guarded, tenant, login, name):
    ok(login({"email_verified": False}).get("/sessions"))
    tenant.set(jwt=ok(guarded.api.get(f"/tenants/{tenant.id}"))["spec"]["jwt"] | {"user_claim": "email"})
    ann = {"email": "ann@shop.example"}
    for changes in ({}, {"email_verified": True}):
        ok(login(ann | changes).get("/sessions"))
    for changes, cause in [
        ({"email_verified": False}, "not verified"),
        ({"email_verified": "false"}, "not verified"),
        ({"sub": "K1AUP@clients"}, "machine"),
    ]:
        assert cause in problem(login(ann | changes).get("/sessions"), 401, "unauthorized")["detail"]


@pytest.mark.parametrize("name", ["Clerk"])
def test_two_tenants_cannot_share_one_of_several_audiences(guarded, login, name):
    other = SAMPLES[name] | {"jwks_url": "http://127.0.0.1/unused", "audience": "https://www.shop.example"}
    problem(guarded.api.put(f"/tenants/{Tenant(guarded).id}", json={"jwt": other}), 409, "issuer_taken")
