"""Every connection here is to the tests' own server on loopback."""

import asyncio

import pytest

from everloop.domain.addresses import AddressPolicy
from everloop.tools.outbound import MAX_RESPONSE_BYTES, OutboundClient, OutboundError


def post(url, allow=("127.0.0.1",), seconds=20):
    async def request():
        outbound = OutboundClient(AddressPolicy(allow))
        try:
            return await outbound.request("POST", url, {"Authorization": "secret"}, b"{}", seconds)
        finally:
            await outbound.close()

    return asyncio.run(request())


def by_name(url, host="localhost"):
    return url.replace("127.0.0.1", host, 1)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "0x7f.1", "127.1"])
def test_a_private_address_is_not_reached_however_it_is_spelt(model, host):
    target = model.endpoint()
    with pytest.raises(OutboundError) as refusal:
        post(by_name(target.url, host), allow=())
    assert target.calls() == [] and not refusal.value.sent


def test_a_redirect_is_checked_like_the_first_request(model):
    target = model.endpoint()
    hop = model.endpoint(status=307, location=target.url)
    with pytest.raises(OutboundError, match="EVERLOOP_OUTBOUND_ALLOW"):
        post(by_name(hop.url), allow=["localhost"])
    assert (len(hop.calls()), target.calls()) == (1, [])


def test_credentials_follow_a_redirect_only_within_their_origin(model):
    target = model.endpoint(reply="arrived")
    hop = model.endpoint(status=307, location=target.url)
    assert [post(url).text for url in (hop.url, by_name(hop.url))] == ["arrived"] * 2
    assert [(call["body"], call["headers"].get("authorization")) for call in target.calls()] == [
        ("{}", "secret"),
        ("{}", None),
    ]


@pytest.mark.parametrize(
    ("location", "message"), [("#again", "redirected more than"), ("file:///etc/hostname", "broke off")]
)
def test_a_redirect_that_leads_nowhere_is_an_error(model, location, message):
    with pytest.raises(OutboundError, match=message):
        post(model.endpoint(status=307, location=location).url)


def test_a_redirect_that_would_drop_the_body_is_not_followed(model):
    with pytest.raises(OutboundError, match="301, pointing to"):
        post(model.endpoint(status=301, location=model.endpoint().url).url)


@pytest.mark.slow
def test_size_and_time_are_bounded(model):
    response = post(model.endpoint(bytes=2 * MAX_RESPONSE_BYTES).url)
    assert response.truncated and len(response.text) == MAX_RESPONSE_BYTES
    with pytest.raises(OutboundError, match="No answer came"):
        post(model.endpoint(hold=1).url, seconds=0.1)
