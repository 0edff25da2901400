import pytest

from everloop.domain.addresses import AddressPolicy

NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 169.254.169.254 168.63.129.16
    100.100.100.200 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 fe80::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1
    ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1
""".split()  # noqa: SIM905


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_on_the_internet_is_refused(address):
    assert not AddressPolicy().permits(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"])
def test_a_public_address_is_permitted(address):
    assert AddressPolicy().permits(address)


def test_loopback_opens_loopback_and_nothing_else():
    policy = AddressPolicy(loopback=True)
    assert list(filter(policy.permits, NOT_PUBLIC)) == ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1"]


def test_the_operators_list_opens_what_it_names_and_nothing_else():
    policy = AddressPolicy(["10.0.0.0/8", "192.168.1.1", "Billing.Internal"])
    assert list(filter(policy.permits, NOT_PUBLIC)) == ["10.0.0.1", "192.168.1.1", "::ffff:10.0.0.1"]
    assert policy.allows_host("billing.internal.") and not policy.allows_host("evil.billing.internal")
