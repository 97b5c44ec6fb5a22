import pytest

from rescheduler.kube import errors
from rescheduler.kube.client import connect
from rescheduler.kube.permissions import Permission, require_permissions
from rescheduler.schema.settings.common import ConnectionSettings


async def test_missing_permissions_are_all_named(kubeconfig_with):
    kubeconfig = kubeconfig_with({"apiGroups": [""], "resources": ["pods"], "verbs": ["create"]})
    granted = Permission("create", "pods", namespace="default")
    lacking = [
        Permission("create", "pods/eviction", namespace="default"),
        Permission("patch", "leases", "coordination.k8s.io", "default", "ours"),
    ]
    async with connect(ConnectionSettings(kubeconfig=kubeconfig)) as client:
        with pytest.raises(errors.KubeError) as refusal:
            await require_permissions(client, [granted, *lacking])
    assert "to create pods/eviction in default, patch leases.coordination.k8s.io named ours in default;" in str(
        refusal.value
    )
