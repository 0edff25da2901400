"""Decides which IP addresses a URL from a user or a model may reach, to prevent server-side request forgery."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# These networks are not public, though some Python versions call them global. The last is Azure's host agent.
_RESERVED = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20", "168.63.129.16/32")))


class AddressPolicy:
    """Permits public addresses, the host names and networks in `allowed`, and optionally loopback."""

    def __init__(self, allowed: Iterable[str] = (), loopback: bool = False) -> None:
        self._loopback = loopback
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allowed:
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                self._hosts.add(entry.lower().rstrip("."))

    def allows_host(self, host: str) -> bool:
        """Return True if the operator listed this host by name. Such a host may resolve to any address."""
        return host.lower().rstrip(".") in self._hosts

    def permits(self, ip: str) -> bool:
        """Return True if a connection to this IP address is allowed."""
        address = ip_address(ip)
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        if any(address in network for network in self._networks):
            return True
        return self._loopback if address.is_loopback else _is_public(address)


def matches_host(host: str, patterns: Iterable[str]) -> bool:
    """Return whether a lower-case host is one of these. `*.example.com` stands for every name below that one."""
    return any(host.endswith(name[1:]) if name[0] == "*" else host == name for name in map(str.lower, patterns))


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    """Return True for an address on the internet. A NAT64 or 6to4 address is judged by the IPv4 address in it."""
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return _is_public(IPv4Address(int(address) & 0xFFFFFFFF))
        if address.sixtofour:
            return _is_public(address.sixtofour)
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in network for network in _RESERVED)
