"""Decisions only: nothing here opens a connection."""

from ipaddress import IPv4Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.safety.egress import Egress, EgressRefused
from profiles.base.errors import HermesError
from profiles.settings.sections import Boundaries

PUBLIC = "93.184.215.14"


def egress(*answers, asked=None, **boundaries):
    async def resolver(host, port):
        if asked is not None:
            asked.append(host)
        return answers

    return Egress(Boundaries(**boundaries), resolver)


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("github.com", True),
        ("API.GitHub.com.", True),
        ("a.b.github.com", True),
        ("ｇithub。com", True),
        ("pypi.org", True),
        ("xn--bcher-kva.example", True),
        ("BÜCHER.example", True),
        ("files.pypi.org", False),
        ("notgithub.com", False),
        ("github.com.example", False),
        ("gіthub.com", False),
        (PUBLIC, False),
    ],
)
def test_the_domain_list(host, allowed):
    policy = egress(allowed_domains="*.GitHub.com, pypi.org., bücher.example")
    assert policy.allows_host(host) is allowed


async def test_a_refused_name_is_not_even_looked_up():
    asked = []
    with pytest.raises(EgressRefused, match=r"boundaries\.allowed_domains"):
        await egress(PUBLIC, asked=asked, allowed_domains="a.test").addresses("data.b.test", 443)
    assert asked == []


async def test_a_name_is_resolved_once_and_only_its_public_addresses_are_kept():
    asked = []
    policy = egress("10.0.0.1", PUBLIC, "::1", PUBLIC, asked=asked)
    assert await policy.addresses("Straße.test.", 443) == [PUBLIC]
    assert asked == ["xn--strae-oqa.test"]


NOT_PUBLIC = """
    0.0.0.0 0 127.0.0.1 127.1 127.0.0.1. 2130706433 0x7f000001 0177.0.0.1 ①②⑦.0.0.1 10.1.2.3
    172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.9 198.18.0.1 224.0.0.1 255.255.255.255
    :: ::1 [::1] fe80::1 fe80::1%eth0 fc00::1 fec0::1 ff0e::1 ::ffff:127.0.0.1 ::ffff:a00:1
    ::127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:7f00:1:: 2001::1 2001:db8::1
"""


@pytest.mark.parametrize("host", NOT_PUBLIC.split())
async def test_an_address_that_is_not_public_is_refused_in_any_spelling(host):
    with pytest.raises(EgressRefused, match=r"boundaries\.allowed_networks"):
        await egress(PUBLIC).addresses(host, 80)


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_is_judged_alike_however_it_is_wrapped(address: IPv4Address):
    policy = egress(allowed_networks="10.0.0.0/9")
    spellings = [
        address,
        int(address),
        hex(int(address)),
        f"::ffff:{address}",
        f"64:ff9b::{address}",
    ]
    assert len({policy.allows_address(str(spelling)) for spelling in spellings}) == 1


def test_public_addresses_and_allowed_networks_pass():
    policy = egress(allowed_networks="10.0.0.7/24, fd00::1")
    assert all(map(policy.allows_address, [PUBLIC, "2606:4700::1", "10.0.0.200", "fd00::1"]))
    assert not any(map(policy.allows_address, ["10.0.1.1", "fd00::2", "nonsense"]))


async def test_an_allowed_domain_does_not_open_a_private_address():
    with pytest.raises(EgressRefused, match="allowed_networks"):
        await egress("192.168.0.1", allowed_domains="a.test").addresses("a.test", 80)


@pytest.mark.parametrize("host", ["", "a b.test", "a.test\0.b.test", "a..test", "a/b", "a.test\n"])
async def test_what_is_not_a_host_is_refused(host):
    with pytest.raises(EgressRefused, match="not a host name"):
        await egress(PUBLIC).addresses(host, 80)


async def test_an_unknown_host_is_explained():
    async def resolver(host, port):
        raise OSError

    with pytest.raises(HermesError, match=r"Cannot find the host a\.test"):
        await Egress(Boundaries(), resolver).addresses("a.test", 80)


@pytest.mark.parametrize(
    ("setting", "value"), [("allowed_domains", "https://a.test/"), ("allowed_networks", "lan")]
)
def test_a_rule_that_cannot_be_read_names_its_setting(setting, value):
    with pytest.raises(HermesError, match=f"boundaries.{setting} has"):
        egress(**{setting: value})
