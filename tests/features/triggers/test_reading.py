"""Signatures and templates, with no service."""

from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from everloop.domain.errors import Unauthorized
from everloop.features.triggers import schemes, templates

# The first is the example in GitHub's "Validating webhook deliveries". Stripe's Python library 17.2.0 made the second.
EXAMPLES = {
    "github": (
        "It's a Secret to Everybody",
        b"Hello, World!",
        {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
    ),
    "stripe": (
        "whsec_of_stripe",
        b'{"id": "evt_1"}',
        {"stripe-signature": "t=1700000000,v1=1526b0f4c3f8b8eff8939d47a02786b07750fe7a19dbc00e85f9056d07653985"},
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_vendors_own_signature_is_accepted_for_its_body_alone(name, monkeypatch):
    monkeypatch.setattr(schemes, "now", lambda: datetime.fromtimestamp(1_700_000_000, UTC))
    secret, body, headers = EXAMPLES[name]
    schemes.SCHEMES[name].verify([secret], headers, body)
    with pytest.raises(Unauthorized):
        schemes.SCHEMES[name].verify([secret], headers, body + b" ")


@pytest.mark.parametrize("name", schemes.SCHEMES)
@pytest.mark.parametrize("junk", ["", "é", "t=1,v1=é", "9" * 11, "9" * 5000, "-1", "1e9", "t=,v1=", ","])
def test_a_malformed_header_is_a_refusal(name, junk):
    names = [schemes.SCHEMES[name].header, "webhook-id", "webhook-timestamp", "x-slack-request-timestamp"]
    with pytest.raises(Unauthorized):
        schemes.SCHEMES[name].verify(["whsec_c2VjcmV0cw=="], dict.fromkeys(names, junk), b"\xff")


def test_a_template_reads_paths_and_choices_and_leaves_a_values_braces_alone():
    payload = {"items": [{"id": 7}], "note": "{{ payload.secret }}", "secret": "no", "paid": False}
    template = (
        '{{payload.items.0}} {{ payload.gone or payload.paid }} {{ payload.items.1 or "a or b" }} {{payload.note}}'
    )
    assert templates.fill(templates.check(template), payload) == '{"id":7} false a or b {{ payload.secret }}'


VALUES = st.text("a-._/", min_size=1, max_size=3) | st.just("a" * 200)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.sets(st.tuples(VALUES, VALUES), min_size=2, max_size=40))
def test_different_values_never_choose_one_session(pairs):
    ids = {templates.session_id("t-{{ payload.0 }}-{{ payload.1 }}", list(pair)) for pair in pairs}
    assert len(ids) == len(pairs)
    assert all(id_.startswith("t-") and len(id_) <= 128 and id_.replace("-", "_").isidentifier() for id_ in ids)


def test_a_value_cannot_spell_the_hashed_id_of_another():
    hashed = templates.session_id("t-{{ payload }}", "ann@shop.example")
    assert hashed.startswith("t-ann-shop-example--")
    assert templates.session_id("t-{{ payload }}", hashed.removeprefix("t-")) != hashed
    assert templates.session_id("t-{{ payload }}", "ann-lee") == "t-ann-lee"
