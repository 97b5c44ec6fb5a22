"""Starts, resets and ends one control plane."""

import json
import os
import ssl
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from simulations import objects
from simulations.control_plane import components
from simulations.control_plane.api import Api
from simulations.control_plane.credentials import Credentials
from simulations.control_plane.kubelet import Kubelet
from simulations.control_plane.ports import free_port
from simulations.control_plane.processes import Process, Processes, kill
from simulations.control_plane.starts import Start
from simulations.control_plane.storage import Storage
from simulations.control_plane.workloads import Layout, Workloads
from simulations.objects import Json
from simulations.tools import DEFAULT_KUBERNETES, kubernetes_program
from simulations.waiting import wait_for

_API_SERVER, _SCHEDULER, _CONTROLLER_MANAGER = "kube-apiserver", "kube-scheduler", "kube-controller-manager"


class ControlPlane(Workloads):
    """Real etcd, API server, scheduler and controllers for the length of a `with` block.

    It reads no kubeconfig and listens on 127.0.0.1 alone. Its processes and files go with the block, or with this
    process if that is killed. `scheduler_config` holds fields of a KubeSchedulerConfiguration.
    `feature_gates` are turned on in all three Kubernetes programs.

    `service_address` is for real nodes, in a network namespace of their own. The API server then listens on port 443 of
    every address there, so that pods find it at this one.
    """

    def __init__(
        self,
        *,
        version: str = DEFAULT_KUBERNETES,
        scheduler: bool = True,
        controllers: bool = True,
        kubelet: bool = True,
        extra_controllers: Sequence[str] = (),
        audit: bool = False,
        api_server_flags: Sequence[str] = (),
        feature_gates: Sequence[str] = (),
        scheduler_config: Json | None = None,
        service_address: str | None = None,
    ) -> None:
        self._version, self._feature_gates = version, feature_gates
        self._has_scheduler, self._has_controllers, self._has_kubelet = scheduler, controllers, kubelet
        self.processes = Processes()
        self.folder = self.processes.folder
        self.credentials = Credentials(self.folder, service_address)
        super().__init__(443 if service_address else free_port(), self.credentials.token, self.tls_context())
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca_file = self.credentials.ca_file
        self.kubeconfig = self.kubeconfig_for()
        self.kubelet = Kubelet(self)

        etcd_port, self._scheduler_port = free_port(), free_port()
        self._storage = Storage(etcd_port)
        self._audit_log, self._audit_start = self.folder / "audit.log", 0
        self._running: dict[str, Process] = {}
        self._flags = {
            "etcd": components.etcd_flags(self.folder, etcd_port, free_port()),
            _API_SERVER: [
                *components.api_server_flags(self.credentials, self.port, etcd_port, real_nodes=bool(service_address)),
                *(components.audit_flags(self._audit_log) if audit else ()),
                *components.alpha_api_flags(feature_gates),
                *api_server_flags,
            ],
            _SCHEDULER: components.scheduler_flags(
                self.credentials, self._scheduler_port, self.kubeconfig, scheduler_config or {}
            ),
            _CONTROLLER_MANAGER: components.controller_manager_flags(self.kubeconfig, extra_controllers),
        }

    def __enter__(self) -> Self:
        try:
            self._start("etcd", self._etcd_answers)
            self._start(_API_SERVER, self._api_server_answers)
            self._storage.remember()
            if self._has_kubelet:
                self.kubelet.start()
            self.reset()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kubelet.stop()
        self.processes.close()
        self.disconnect()

    def reset(self) -> None:
        """Back to an empty cluster with every program running, much faster than a new control plane."""
        self.kubelet.on_removal = None
        self.start_api_server()
        self._storage.sweep()
        if self._has_controllers:
            self._let_controllers_catch_up()
        wait_for(lambda: not self._storage.sweep(), "the cluster to stay empty")
        self.kubelet.forget(self._storage.revision())
        self._audit_start = self._audit_log.stat().st_size if self._audit_log.exists() else 0

    def set_extra_controllers(self, names: Sequence[str]) -> None:
        """Run these besides the usual controllers from the next `reset` on, which is quicker than a new plane."""
        flags = components.controller_manager_flags(self.kubeconfig, names)
        if flags != self._flags[_CONTROLLER_MANAGER]:
            self._stop(_CONTROLLER_MANAGER)
            self._flags[_CONTROLLER_MANAGER] = flags

    def arrange(self, layout: Layout) -> None:
        """Creates each pod or workload and starts it on the node that lists it, with nothing to pin it there.

        A workload listed under several nodes has its replicas dealt among them. Nothing checks that they fit.
        """
        had_scheduler = _SCHEDULER in self._running
        self.stop_scheduler()
        self._place(layout)
        if had_scheduler:
            self.start_scheduler()
        if self._has_controllers:
            self.wait_budgets()

    @property
    def removed(self) -> list[Json]:
        """Every bound pod that began to terminate since the last reset, in order."""
        return list(self.kubelet.removed)

    @property
    def scheduler_pid(self) -> int:
        return self._running[_SCHEDULER].pid

    def removed_apps(self) -> list[str]:
        return sorted(pod["metadata"]["labels"]["app"] for pod in self.removed)

    def start_pods(self, start: Start, *, node: str | None = None, app: str | None = None) -> None:
        """Say how the pods that are bound from now on start: all, or those of a node or an app. A later call wins."""

        def rule(pod: Json) -> Start | None:
            is_of_app = app in (None, pod["metadata"].get("labels", {}).get("app"))
            return start if is_of_app and node in (None, pod["spec"]["nodeName"]) else None

        self.kubelet.start_rules.append(rule)

    def set_node_ready(self, name: str, ready: bool) -> None:
        """Changes the condition alone: no controller here adds the taints that follow it on a real cluster."""
        condition = {"type": "Ready", "status": "True" if ready else "Unknown"}
        self.patch("Node", name, {"status": {"conditions": [condition]}}, subresource="status")
        if self._has_kubelet:
            wait_for(lambda: (name in self.kubelet.dead_nodes) != ready, f"the kubelet of {name}")

    def put_under_pressure(self, name: str, kind: str) -> None:
        """Add the condition DiskPressure or PIDPressure to a node. No controller here adds its taint."""
        addition = {"op": "add", "path": "/status/conditions/-", "value": {"type": kind, "status": "True"}}
        self.patch("Node", name, [addition], subresource="status")
        nodes = self.kubelet.nodes
        wait_for(lambda: name in nodes and kind in nodes[name].pressures, f"the kubelet of {name}")

    def audit_events(self) -> list[Json]:
        """The API server's record of every request since the last reset. Needs `audit=True`."""
        with self._audit_log.open("rb") as log:
            log.seek(max(self._audit_start - 1, 0))
            if self._audit_start:
                log.readline()  # the reset may have fallen inside a line
            return [json.loads(line) for line in log if line.endswith(b"\n")]

    def kubeconfig_for(self, token: str | None = None, server: str | None = None, namespace: str | None = None) -> Path:
        return self.credentials.kubeconfig(server or self.url, token or self.token, namespace)

    def service_account_token(self, namespace: str, name: str) -> str:
        if not self.find("ServiceAccount", name, namespace):
            self.create(objects.manifest("v1", "ServiceAccount", name, namespace))
        path = self.path("ServiceAccount", namespace, name, "token")
        return str(self.request("POST", path, {"spec": {"expirationSeconds": 86_400}})["status"]["token"])

    def tls_context(self) -> ssl.SSLContext:
        return self.credentials.tls_context()

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        kubectl = kubernetes_program("kubectl", self._version)
        command = [str(kubectl), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}", *arguments]
        done = subprocess.run(command, input=stdin or "", capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(arguments)}: {done.stderr}")
        return done.stdout

    def spawn(self, name: str, *command: str | Path, env: Mapping[str, str] | None = None) -> Process:
        """Starts a process that ends with the control plane, and whose KUBECONFIG names it.

        It has no use for the machine's bundle of certificate authorities, which is slow to load.
        """
        own = {"KUBECONFIG": str(self.kubeconfig), "SSL_CERT_FILE": os.devnull}
        return self.processes.spawn(name, *command, env={**own, **(env or {})})

    def start_api_server(self) -> None:
        self._start(_API_SERVER, self._api_server_answers)
        if self._has_controllers:
            self._start(_CONTROLLER_MANAGER, lambda: True)
        if self._has_scheduler:
            self.start_scheduler()

    def stop_api_server(self) -> None:
        """The scheduler and controllers stop and start with it: left running, they back off for up to a minute."""
        for name in (_API_SERVER, _SCHEDULER, _CONTROLLER_MANAGER):
            self._stop(name)

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def start_scheduler(self) -> None:
        probe = Api(self._scheduler_port, self.token, self.tls_context())
        self._start(_SCHEDULER, lambda: probe.call("GET", "/readyz")[0] in (200, 404))  # 1.30 has no /readyz
        probe.disconnect()

    def stop_scheduler(self) -> None:
        self._stop(_SCHEDULER)

    @contextmanager
    def controllers_stopped(self) -> Iterator[None]:
        """Within the block the controllers see nothing, so a test decides which side wins a race with them.

        They start afresh. Had they only been suspended, a timer could make one act before its watch has caught up.
        """
        self._stop(_CONTROLLER_MANAGER)
        try:
            yield
        finally:
            self._start(_CONTROLLER_MANAGER, lambda: True)

    def _start(self, name: str, is_ready: Callable[[], object]) -> None:
        if name not in self._running:
            flags = self._flags[name] + ([] if name == "etcd" else components.gate_flags(self._feature_gates))
            self._running[name] = self.spawn(name, kubernetes_program(name, self._version), *flags)
            self.processes.wait_ready(name, self._running[name], is_ready)

    def _stop(self, name: str) -> None:
        if process := self._running.pop(name, None):
            kill(process)

    def _api_server_answers(self) -> bool:
        namespaces = ("default", "kube-system", "kube-public", "kube-node-lease")
        paths = ["/readyz", *(f"/api/v1/namespaces/{name}" for name in namespaces)]
        return all(self.call("GET", path)[0] == 200 for path in paths)

    def _etcd_answers(self) -> bool:
        try:
            return self._storage.revision() > 0
        except (OSError, RuntimeError):
            return False

    def _let_controllers_catch_up(self) -> None:
        """A controller that has seen a new object has seen the deletions before it, and will replace no more pods."""
        markers = [
            objects.deployment("marker", replicas=0, spec={"paused": True}),
            objects.replica_set("other-marker", replicas=0),
        ]

        def is_seen(marker: Json) -> bool:
            if found := self.find(marker["kind"], marker["metadata"]["name"]):
                return "observedGeneration" in found["status"]
            self.call("POST", self.path(marker["kind"], "default"), marker)  # a deleted webhook may still refuse it
            return False

        manager = self._running[_CONTROLLER_MANAGER]
        self.processes.wait_ready(_CONTROLLER_MANAGER, manager, lambda: sum(map(is_seen, markers)) == len(markers))
