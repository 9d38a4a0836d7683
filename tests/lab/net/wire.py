# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""RFC 4391's formats, for scenarios that make frames or look for a group."""

from ipaddress import IPv6Address, ip_address

IPV4, ARP, IPV6, TIPC = 0x0800, 0x0806, 0x86DD, 0x88CA
ADDRESS_LENGTH = 20


def frame(ethertype: int, payload: bytes) -> bytes:
    """As it is on the wire."""
    return ethertype.to_bytes(2, "big") + bytes(2) + payload


def link_address(qpn: int, gid: str | IPv6Address) -> bytes:
    return qpn.to_bytes(4, "big") + IPv6Address(gid).packed


def mgid(group: str, pkey: int = 0xFFFF) -> IPv6Address:
    address = ip_address(group)
    signature, bits = (0x401B, 28) if address.version == 4 else (0x601B, 80)
    return IPv6Address(0xFF12 << 112 | signature << 96 | pkey << 80 | int(address) % (1 << bits))
