"""The command lines of etcd and of the three Kubernetes programs."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from rescheduler.core.model.pods import DEFAULT_SCHEDULER, GKE_PACKING_SCHEDULER
from simulations.control_plane.credentials import Credentials
from simulations.objects import Json

_CONTROLLERS = ("deployment", "replicaset", "daemonset", "statefulset", "job", "disruption", "garbagecollector")
_REQUESTS_PER_SECOND = 500


def etcd_flags(folder: Path, client_port: int, peer_port: int) -> list[str]:
    client, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
    return [
        f"--data-dir={folder / 'etcd'}",
        "--unsafe-no-fsync",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]


def api_server_flags(credentials: Credentials, port: int, etcd_port: int, *, real_nodes: bool) -> list[str]:
    # Both wait for controllers that run only beside real nodes: one makes accounts, the other lifts a not-ready taint.
    fewer_plugins = "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"
    return [
        *_serving_flags(credentials, port),
        f"--etcd-servers=http://127.0.0.1:{etcd_port}",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--client-ca-file={credentials.ca_file}",
        f"--token-auth-file={credentials.token_file}",
        "--authorization-mode=RBAC",
        f"--service-account-key-file={credentials.signing_key}",
        f"--service-account-signing-key-file={credentials.signing_key}",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--bind-address=0.0.0.0" if real_nodes else fewer_plugins,
    ]


def gate_flags(gates: Sequence[str]) -> list[str]:
    return [f"--feature-gates={gate}=true" for gate in gates]


def alpha_api_flags(gates: Sequence[str]) -> list[str]:
    """With device taints, the scheduler places nothing until it can list DeviceTaintRules."""
    return ["--runtime-config=resource.k8s.io/v1alpha3=true"] if "DRADeviceTaints" in gates else []


def audit_flags(log: Path) -> list[str]:
    policy = log.with_name("audit-policy.json")
    rules = [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}]
    policy.write_text(
        json.dumps(
            {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
        )
    )
    return [f"--audit-policy-file={policy}", f"--audit-log-path={log}", "--audit-log-maxsize=10000"]


def scheduler_flags(credentials: Credentials, port: int, kubeconfig: Path, settings: Json) -> list[str]:
    config = kubeconfig.with_name("scheduler.json")
    connection = {"kubeconfig": str(kubeconfig), "qps": _REQUESTS_PER_SECOND, "burst": _REQUESTS_PER_SECOND}
    defaults = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": connection,
        "leaderElection": {"leaderElect": False},
    }
    config.write_text(json.dumps(defaults | settings))
    return [f"--config={config}", *_serving_flags(credentials, port)]


def with_packing_profile(*more_names: str) -> Json:
    """Return scheduler settings with a second profile, named as on GKE, that prefers the fullest node."""
    packing = [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]
    others = ({"schedulerName": name, "pluginConfig": packing} for name in (GKE_PACKING_SCHEDULER, *more_names))
    return {"profiles": [{"schedulerName": DEFAULT_SCHEDULER}, *others]}


def controller_manager_flags(kubeconfig: Path, extra_controllers: Iterable[str]) -> list[str]:
    return [
        f"--kubeconfig={kubeconfig}",
        f"--controllers={','.join([*extra_controllers, *_CONTROLLERS])}",  # first, so that "-name" turns one off
        "--leader-elect=false",
        "--secure-port=0",
        "--horizontal-pod-autoscaler-sync-period=250ms",
        f"--kube-api-qps={_REQUESTS_PER_SECOND}",
        f"--kube-api-burst={_REQUESTS_PER_SECOND}",
        f"--flex-volume-plugin-dir={kubeconfig.parent / 'volume-plugins'}",  # or it makes one under /usr
    ]


def _serving_flags(credentials: Credentials, port: int) -> list[str]:
    return ["--bind-address=127.0.0.1", f"--secure-port={port}", *credentials.serving_flags]
