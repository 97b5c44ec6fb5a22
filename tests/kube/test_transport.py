"""Logging in, and staying logged in."""

import asyncio
import base64
import json
import ssl
import sys

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from rescheduler.kube import errors, kubeconfig
from rescheduler.kube.client import connect
from rescheduler.schema.settings.common import ConnectionSettings
from tests.kube.kubeconfigs import write
from tests.kube.rights import wait_rules

NODES = "/api/v1/nodes"


@pytest.fixture
def settings_for(plane, tmp_path):
    def build(user, authority=plane.ca_file, **settings):
        cluster = {"server": plane.url, "certificate-authority": str(authority)}
        return ConnectionSettings(kubeconfig=write(tmp_path / "config", cluster=cluster, user=user), **settings)

    return build


def plugin(code):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", code]}}


async def test_in_a_pod_a_rotated_token_is_picked_up(plane, tmp_path, monkeypatch):
    for name, content in {"token": "expired", "namespace": "ours", "ca.crt": plane.ca_file.read_text()}.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    async with connect(ConnectionSettings()) as client:
        assert (client.in_cluster, client.namespace) == (True, "ours")
        with pytest.raises(errors.Unauthorized):
            await client.get(NODES)
        (tmp_path / "token").write_text(plane.token + "\n")
        assert (await client.get(NODES))["kind"] == "NodeList"


async def test_a_plugin_is_run_again_on_401_and_may_fail_meanwhile(plane, settings_for, tmp_path):
    answer = tmp_path / "answer"
    answer.write_text(json.dumps({"status": {"token": "revoked"}}))
    async with connect(settings_for(plugin(f"print(open({str(answer)!r}).read())"))) as client:
        answer.unlink()
        with pytest.raises(errors.Unauthorized):
            await client.get(NODES)
        answer.write_text(json.dumps({"status": {"token": plane.token}}))
        assert (await client.get(NODES))["kind"] == "NodeList"


async def test_a_credential_is_replaced_when_it_expires_with_no_401(plane, settings_for, tmp_path):
    answer = tmp_path / "answer"
    answer.write_text(json.dumps({"status": {"token": plane.token, "expirationTimestamp": "2020-01-01T00:00:00Z"}}))
    nobody = plane.service_account_token("default", "nobody")
    wait_rules(plane, nobody, "default", [])
    async with connect(settings_for(plugin(f"print(open({str(answer)!r}).read())"))) as client:
        answer.write_text(json.dumps({"status": {"token": nobody}}))

        async def keep_reading():
            async with asyncio.timeout(60):
                while await client.get(NODES):  # noqa: ASYNC110
                    await asyncio.sleep(0.1)

        with pytest.raises(errors.Forbidden, match="nobody"):
            await keep_reading()


async def test_what_a_kubeconfig_cannot_do_is_one_line(settings_for, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other-ca")
    for user, options, words in [
        (plugin("import sys; sys.exit('session over')"), {}, r"exited with 1 \(session over\); log in again"),
        (plugin("print('hello')"), {}, "gave no valid ExecCredential"),
        (plugin("import time; time.sleep(600)"), {"request_timeout": 0.2}, "did not answer in time"),
        ({"exec": {"command": "./absent", "installHint": "get it here"}}, {}, "cannot be run .*; get it here"),
        ({"client-certificate": "absent.crt"}, {}, r"cannot load the credentials .*absent\.crt"),
        ({}, {"authority": tmp_path / "other-ca"}, "cannot trust .* certificate authority"),
    ]:
        with pytest.raises(errors.KubeError, match=words):
            async with connect(settings_for(user, **options)) as client:
                await client.get(NODES)


async def test_impersonation_narrows_our_rights_as_it_does_kubectls(plane, settings_for):
    async with connect(settings_for({"token": plane.token, "as": "viewer", "as-groups": ["a", "b"]})) as client:
        with pytest.raises(errors.Forbidden, match='User "viewer"'):
            await client.get(NODES)


async def test_a_client_certificate_is_presented_and_replaced(tmp_path):
    """On a stub, since the control plane knows its users by token."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED

    async def admit_only_new(request):
        names = request.get_extra_info("peercert")["subjectAltName"]
        return web.json_response({"admitted": True}, status=200 if ("DNS", "new") in names else 401)

    def issue(name):
        issued = authority.issue_cert(name)
        certificate, key = issued.cert_chain_pems[0].bytes().decode(), issued.private_key_pem.bytes().decode()
        answer.write_text(json.dumps({"status": {"clientCertificateData": certificate, "clientKeyData": key}}))

    answer = tmp_path / "answer"
    issue("old")
    server = RawTestServer(admit_only_new, host="127.0.0.1")
    await server.start_server(ssl=tls)
    inline_authority = base64.b64encode(authority.cert_pem.bytes()).decode()
    cluster = {"server": f"https://127.0.0.1:{server.port}", "certificate-authority-data": inline_authority}
    path = write(tmp_path / "config", cluster=cluster, user=plugin(f"print(open({str(answer)!r}).read())"))
    async with server, connect(ConnectionSettings(kubeconfig=path)) as client:
        issue("new")
        assert await client.get(NODES) == {"admitted": True}
