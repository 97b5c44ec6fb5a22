import asyncio

import pytest

from rescheduler.kube.client import connect
from rescheduler.schema.settings.common import ConnectionSettings
from simulations.objects import manifest
from simulations.proxy import FaultProxy
from tests.kube.rights import wait_rules


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane.kubeconfig) as running:
        yield running


@pytest.fixture
async def client(proxy):
    async with connect(ConnectionSettings(kubeconfig=proxy.kubeconfig)) as connected:
        yield connected


@pytest.fixture
def until():
    async def wait(condition):
        async with asyncio.timeout(60):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    return wait


@pytest.fixture
def kubeconfig_with(plane):
    """A kubeconfig for a service account that has only these rules, in the default namespace."""

    def build(*rules):
        group = "rbac.authorization.k8s.io"
        plane.create(
            manifest(f"{group}/v1", "Role", "limited", "default") | {"rules": list(rules)},
            manifest(f"{group}/v1", "RoleBinding", "limited", "default")
            | {
                "roleRef": {"apiGroup": group, "kind": "Role", "name": "limited"},
                "subjects": [{"kind": "ServiceAccount", "name": "limited", "namespace": "default"}],
            },
        )
        token = plane.service_account_token("default", "limited")
        wait_rules(plane, token, "default", rules)
        return plane.kubeconfig_for(token=token)

    return build
