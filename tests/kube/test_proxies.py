"""Reaching a real API server through a proxy, under a name that only the proxy knows."""

import asyncio
from contextlib import aclosing, closing, suppress

import pytest
import trustme

from rescheduler.kube import errors
from rescheduler.kube.client import connect
from rescheduler.kube.proxies import proxy_for
from rescheduler.schema.settings.common import ConnectionSettings
from simulations.control_plane.ports import free_port
from simulations.tools import kubernetes_program
from tests.kube.kubeconfigs import write

NAME = "api.invalid"
MAPS = "/api/v1/namespaces/default/configmaps"


class Tunnel:
    """A SOCKS5 and HTTP proxy that leads to one port on loopback, whatever it is asked for."""

    def __init__(self, port):
        self._port = port
        self.login = None
        self.hosts = set()

    async def serve(self, reader, writer):
        with closing(writer), suppress(OSError, EOFError):
            greet = self._socks if await reader.readexactly(1) == b"\5" else self._http
            if await greet(reader, writer):
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _socks(self, reader, writer):
        async def counted():
            return await reader.readexactly(ord(await reader.readexactly(1)))

        await counted()
        writer.write(b"\5\2" if self.login else b"\5\0")
        if self.login:
            await reader.readexactly(1)
            admitted = (await counted(), await counted()) == self.login
            writer.write(b"\1\0" if admitted else b"\1\1")
            if not admitted:
                return False
        by_name = (await reader.readexactly(4))[3] == 3
        self.hosts.add((await counted()).decode() if by_name else await reader.readexactly(4))
        await reader.readexactly(2)
        writer.write(b"\5\0\0\1" + bytes(6))
        return True

    async def _http(self, reader, writer):
        self.hosts.add((await reader.readuntil(b"\r\n\r\n")).decode().split()[1].partition(":")[0])
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return True

    async def _copy(self, reader, writer):
        with closing(writer):
            while chunk := await reader.read(65536):
                writer.write(chunk)


@pytest.fixture
async def tunnel(plane):
    running = Tunnel(plane.port)
    with closing(await asyncio.start_server(running.serve, "127.0.0.1", 0)) as server:
        running.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield running


@pytest.fixture
def behind(plane, tmp_path):
    def build(proxy, changes=None):
        cluster = {
            "server": f"https://{NAME}",
            "tls-server-name": "localhost",
            "certificate-authority": str(plane.ca_file),
            "proxy-url": proxy,
        } | (changes or {})
        return ConnectionSettings(kubeconfig=write(tmp_path / "config", cluster=cluster, user={"token": plane.token}))

    return build


async def read(settings):
    async with connect(settings) as client:
        return (await client.get(MAPS))["kind"]


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "http"])
async def test_a_write_and_a_watch_go_through_the_proxy(behind, tunnel, scheme):
    async with connect(behind(f"{scheme}://{tunnel.address}")) as client:
        # With no version, a watch fails unless the server's cache soon hears of the latest write, of whatever kind.
        version = (await client.get(MAPS))["metadata"]["resourceVersion"]
        await client.post(MAPS, {"metadata": {"name": "sent"}, "data": {"large": "x" * 500_000}})
        await client.post("/api/v1/namespaces/default/secrets", {"metadata": {"name": "later"}})
        query = {"watch": "true", "resourceVersion": version, "fieldSelector": "metadata.name=sent"}
        async with aclosing(client.stream(MAPS, query, deadline=asyncio.get_running_loop().time() + 60)) as events:
            assert len((await anext(events))["object"]["data"]["large"]) == 500_000
    assert tunnel.hosts == {NAME}


async def test_a_socks_login_and_the_servers_name_are_sent_as_kubectl_sends_them(behind, tunnel):
    tunnel.login = b"me", b"p@ss:word"
    settings = behind(f"socks5://me:p%40ss%3Aword@{tunnel.address}")
    arguments = f"--kubeconfig={settings.kubeconfig}", "get", f"--raw={MAPS}"
    kubectl = await asyncio.create_subprocess_exec(kubernetes_program("kubectl"), *arguments)
    assert (await kubectl.wait(), await read(settings), tunnel.hosts) == (0, "ConfigMapList", {NAME})


async def test_https_proxy_may_name_a_socks_proxy(behind, tunnel, monkeypatch):
    monkeypatch.setenv("https_proxy", f"socks5://{tunnel.address}")
    monkeypatch.setenv("no_proxy", "")
    assert await read(behind(None)) == "ConfigMapList"


async def test_the_certificate_is_checked_through_socks_unless_the_kubeconfig_says_not_to(behind, tunnel, tmp_path):
    proxy = f"socks5://{tunnel.address}"
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca")
    for changes in ({"tls-server-name": None}, {"tls-server-name": "other"}, {"certificate-authority": "other-ca"}):
        with pytest.raises(errors.Unreachable, match="cannot trust"):
            await read(behind(proxy, changes))
    unchecked = {"certificate-authority": None, "insecure-skip-tls-verify": True}
    assert await read(behind(proxy, unchecked)) == "ConfigMapList"


async def test_a_proxy_that_cannot_be_used_is_named_without_its_password(behind, tunnel):
    tunnel.login = b"me", b"right"
    for proxy, words in [
        (f"socks5://me:hunter2@{tunnel.address}", "through its SOCKS proxy: .*authentication"),
        (f"socks5://{tunnel.address}", "through its SOCKS proxy"),
        (f"socks5://me:hunter2@127.0.0.1:{free_port()}", "through its SOCKS proxy: .*connect to proxy"),
        (f"socks4://me:hunter2@{tunnel.address}", "proxy-url is not an http, https or socks5 URL"),
        ("socks5://me:hunter2", "proxy-url is not an http, https or socks5 URL"),
    ]:
        with pytest.raises(errors.KubeError, match=words) as refusal:
            await read(behind(proxy))
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("no_proxy", "url", "is_direct"),
    [
        ("*.example", "https://api.example", True),
        ("*.example", "https://example", False),
        (".example", "https://example", False),
        ("example", "https://api.example", True),
        ("example", "https://counterexample", False),
        ("other, * ,more", "https://api.example", True),
        ("API.example:443", "https://api.example", True),
        ("api.example:443", "https://api.example:6443", False),
        ("192.0.2.0/24", "https://192.0.2.7:6443", True),
        ("192.0.2.7:6443", "https://192.0.2.7:6443", True),
        ("[2001:db8::1]:443", "https://[2001:db8::1]", True),
        ("2001:db8::1", "https://[2001:db8::1]:6443", True),
        ("", "https://api.example", False),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it_and_the_upper_case_variable_wins(monkeypatch, no_proxy, url, is_direct):
    variables = {
        "HTTPS_PROXY": "upper:1",
        "https_proxy": "lower:1",
        "NO_PROXY": no_proxy,
        "no_proxy": "*" * bool(no_proxy),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert proxy_for(url) == (None if is_direct else "http://upper:1")
