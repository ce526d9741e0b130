"""Go's rules for the proxy variables. Nothing here connects."""

import pytest

from workers.client.proxies import proxy_from_environment

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("server", "environment", "expected"),
    [
        ("https://api.example.com", {"HTTPS_PROXY": PROXY}, PROXY),
        ("https://api.example.com", {"https_proxy": PROXY, "HTTPS_PROXY": ""}, PROXY),
        ("https://api.example.com", {"https_proxy": "http://other.example", "HTTPS_PROXY": PROXY}, PROXY),
        ("https://api.example.com", {"HTTPS_PROXY": "proxy.example:3128"}, PROXY),
        ("https://api.example.com", {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY, "all_proxy": PROXY}, ""),
        ("https://api.example.com", {"HTTPS_PROXY": PROXY, "no_proxy": "example.com"}, ""),
        ("https://api.example.com", {"HTTPS_PROXY": PROXY, "no_proxy": "*", "NO_PROXY": "example.org"}, PROXY),
        ("http://api.example.com", {"HTTP_PROXY": PROXY}, PROXY),
        ("http://api.example.com", {"HTTPS_PROXY": PROXY}, ""),
        ("https://localhost:6443", {"HTTPS_PROXY": PROXY}, ""),
        ("https://127.8.0.1:6443", {"HTTPS_PROXY": PROXY}, ""),
        ("https://[::1]:6443", {"HTTPS_PROXY": PROXY}, ""),
        ("https://[::ffff:127.0.0.1]:6443", {"HTTPS_PROXY": PROXY}, ""),
    ],
)
def test_which_variable_applies(server, environment, expected):
    assert proxy_from_environment(server, environment) == expected


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("*.example.com", ["a.example.com", "a.b.example.com:6443"], ["example.com", "badexample.com"]),
        (".example.com", ["a.example.com"], ["example.com"]),
        ("example.com", ["example.com", "A.Example.com"], ["badexample.com", "example.com.example.org"]),
        (" , example.org , EXAMPLE.com,", ["example.com", "example.org"], ["example.net", "example.net."]),
        ("example.com:443", ["example.com", "a.example.com:443"], ["example.com:6443"]),
        ("*example.com,:443", [], ["example.com", "a.example.com"]),
        ("example.org,*", ["example.com", "192.0.2.1"], []),
        ("192.0.2.9/24,bad/99", ["192.0.2.1:6443"], ["198.51.100.1", "example.com", "[2001:db8::1]"]),
        ("192.0.2.1:6443,198.51.100.1", ["192.0.2.1:6443", "198.51.100.1:1"], ["192.0.2.1", "192.0.2.11:6443"]),
        ("2001:db8:0::1,[2001:db8::2]:6443", ["[2001:db8::1]", "[2001:db8::2]:6443"], ["[2001:db8::2]"]),
        ("2001:db8::/32", ["[2001:db8::7]:6443"], ["192.0.2.1"]),
    ],
)
def test_what_no_proxy_covers(no_proxy, direct, proxied):
    environment = {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy}

    assert [host for host in direct + proxied if proxy_from_environment(f"https://{host}", environment)] == proxied
