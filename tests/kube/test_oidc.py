"""Sharing an OIDC login with the real kubectl, on an API server that verifies the tokens."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from rescheduler.kube import errors, oidc
from rescheduler.kube.client import connect
from rescheduler.schema.settings.common import ConnectionSettings
from simulations.control_plane.ports import free_port
from simulations.tools import kubernetes_program
from simulations.waiting import wait_for
from tests.kube.issuer import CLIENT, SECRET, serve_issuer
from tests.kube.kubeconfigs import write

API = "/api"  # for anyone who is logged in, and nobody else


@pytest.fixture(scope="module")
def running_issuer(tmp_path_factory):
    with serve_issuer(tmp_path_factory.mktemp("issuer")) as running:
        yield running


@pytest.fixture
def issuer(running_issuer):
    running_issuer.reset()
    return running_issuer


@pytest.fixture(autouse=True)
def pinned_kubectl(monkeypatch):
    monkeypatch.setenv("PATH", str(kubernetes_program("kubectl").parent), prepend=os.pathsep)


@pytest.fixture
def plane(shared_plane, issuer):
    flags = f"--oidc-issuer-url={issuer.url}", f"--oidc-client-id={CLIENT}", f"--oidc-ca-file={issuer.ca_file}"
    plane = shared_plane({"api_server_flags": flags, "scheduler": False, "controllers": False, "kubelet": False})
    probe = plane.kubeconfig_for(token=issuer.id_token())
    wait_for(lambda: kubectl_works(probe), "the API server to know the issuer")
    return plane


@pytest.fixture
def login(plane, issuer, tmp_path):
    """Writes a kubeconfig whose ID token has expired. A change to None leaves that key out."""

    def build(changes=None):
        config = {
            "idp-issuer-url": issuer.url,
            "idp-certificate-authority": str(issuer.ca_file),
            "client-id": CLIENT,
            "client-secret": SECRET,
            "id-token": issuer.id_token(-60),
            "refresh-token": issuer.refresh_token,
        } | (changes or {})
        provider = {"name": "oidc", "config": {key: value for key, value in config.items() if value is not None}}
        cluster = {"server": plane.url, "certificate-authority": os.path.relpath(plane.ca_file, tmp_path)}
        return write(tmp_path / "config", cluster=cluster, user={"auth-provider": provider})

    return build


def kubectl_works(path):
    command = kubernetes_program("kubectl"), f"--kubeconfig={path}", "get", f"--raw={API}"
    return subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False).returncode == 0


def saved(path):
    return yaml.safe_load(path.read_bytes())["users"][0]["user"]["auth-provider"]["config"]


def replace(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def use(path, **more):
    async def read():
        async with connect(ConnectionSettings(kubeconfig=path, **more)) as client:
            assert (await client.get(API))["kind"] == "APIVersions"

    asyncio.run(read())


def refused(path, words):
    with pytest.raises(errors.KubeError, match=words) as refusal:
        use(path)
    assert "s3cret" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def command(path):
    return [sys.executable, "-m", "rescheduler", "status", f"--kubeconfig={path}"]


def test_we_and_kubectl_take_turns_to_refresh(login, issuer):
    path = login()
    for _ in range(2):
        use(path)
        replace(path, saved(path)["id-token"], issuer.id_token(-60))
        assert kubectl_works(path)
        replace(path, saved(path)["id-token"], issuer.id_token(-60))
    assert issuer.exchanges == 4


def test_a_valid_token_needs_no_kubectl(login, issuer, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    use(login({"id-token": issuer.id_token(120)}))
    assert issuer.exchanges == 0


def test_an_expired_token_without_kubectl_is_one_line(login, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused(login(), r"has expired, and kubectl, which refreshes it, cannot be run \(No such file.*on the PATH")


def test_a_kubectl_that_hangs_is_given_up(login, issuer, monkeypatch):
    monkeypatch.setattr(oidc, "_KUBECTL_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        refused(login({"idp-issuer-url": f"https://127.0.0.1:{silent.getsockname()[1]}"}), "did not finish in 1 s")


def test_the_chosen_context_is_refreshed_in_the_file_that_defines_its_user(login, issuer, tmp_path, monkeypatch):
    real = login({"id-token": None})
    first = write(tmp_path / "first", "other", cluster={"server": f"https://127.0.0.1:{free_port()}"})
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (first, real))))
    use(None, context="one")
    assert (issuer.exchanges, saved(real)["refresh-token"]) == (1, issuer.refresh_token)


@pytest.mark.parametrize("kubectl_first", [True, False])
async def test_a_long_run_goes_on_from_what_is_on_file(login, issuer, kubectl_first):
    unsigned = issuer.id_token()[:-8]  # good by its date, and refused by the server
    path = login({"id-token": unsigned})
    async with connect(ConnectionSettings(kubeconfig=path)) as client:
        with pytest.raises(errors.Unauthorized):
            await client.get(API)
        replace(path, unsigned, issuer.id_token(-60))
        assert not kubectl_first or kubectl_works(path)
        await asyncio.gather(*(client.get(API) for _ in range(5)))
    assert (issuer.exchanges, saved(path)["refresh-token"]) == (1, issuer.refresh_token)


async def test_a_long_run_does_not_take_up_a_login_to_something_else(login, issuer):
    async with connect(ConnectionSettings(kubeconfig=login({"id-token": issuer.id_token()[:-8]}))) as client:
        login({"client-id": "another", "id-token": issuer.id_token()})
        with pytest.raises(errors.Unauthorized):
            await client.get(API)


def test_another_kubectl_may_win_a_race_to_the_issuer(login, issuer):
    path = login()

    def overtake():
        issuer.on_request = lambda: None
        kubectl_works(path)

    issuer.on_request = overtake
    use(path)
    assert (issuer.exchanges, saved(path)["refresh-token"]) == (1, issuer.refresh_token)


def test_ctrl_c_during_a_refresh_does_not_lose_the_new_token(login, issuer):
    path, spent, interrupted = login(), threading.Event(), threading.Event()
    issuer.on_spent = lambda: (spent.set(), interrupted.wait(60))
    with subprocess.Popen(command(path), stderr=subprocess.DEVNULL, process_group=0) as process:
        assert spent.wait(60)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        interrupted.set()
    assert (process.returncode, saved(path)["refresh-token"]) == (130, issuer.refresh_token)


def test_a_read_only_kubeconfig_keeps_its_refresh_token(login, issuer):
    path = login()
    path.chmod(0o400)
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    done = subprocess.run([*bound_by_modes, *command(path)], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n"), issuer.exchanges) == (2, 1, 0)
    assert f"cannot be saved in {path}; keep the kubeconfig in a writable file" in done.stderr


def test_a_kubeconfig_from_a_pipe_works_until_its_token_expires(plane, login, issuer):
    def piped(path, check, *words):
        replace(path, os.path.relpath(plane.ca_file, path.parent), str(plane.ca_file))
        with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
            check(Path(f"/dev/fd/{cat.stdout.fileno()}"), *words)

    piped(login({"id-token": issuer.id_token()}), use)
    piped(login(), refused, "cannot be saved in /dev/fd/")
    assert issuer.exchanges == 0


def test_a_refresh_that_fails_is_one_line_and_changes_nothing(login, issuer):
    for changes, words in [
        ({"refresh-token": "s3cret-revoked"}, r"kubectl did not refresh it \(.*invalid_grant.*log in again"),
        ({"refresh-token": None}, "cannot refresh without refresh-token"),
        ({"idp-issuer-url": f"https://me:s3cret@127.0.0.1:{free_port()}"}, "refused"),
        ({"idp-certificate-authority": None}, "unknown authority"),
    ]:
        path = login(changes)
        before = path.read_bytes()
        refused(path, words)
        assert (issuer.exchanges, path.read_bytes()) == (0, before)
