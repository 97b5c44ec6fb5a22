"""The chart on a real API server. No container runs there, so a pod's arguments are run here, with its token."""

import json

from simulations.control_plane.api import Api
from simulations.objects import GENTLE_CLASS, node, pod, taint
from simulations.tools import program
from simulations.waiting import wait_for
from tests.deploy.chart import CHART, SYSTEM, container, pod_spec, run


def system_node(name):
    """Room for the chart's pods that the tests' own pods cannot use."""
    return node(name, "1", labels={"kubernetes.io/os": "linux"}, taints=[taint("CriticalAddonsOnly")])


class Release:
    def __init__(self, plane, run_rescheduler, namespace=SYSTEM):
        self._plane = plane
        self._namespace = namespace
        self._run_rescheduler = run_rescheduler
        self._where = (f"--kubeconfig={plane.kubeconfig}", f"--namespace={namespace}")

    def helm(self, *arguments, **values):
        return run("helm", *arguments, *self._where, stdin=json.dumps(values))

    def install(self, **values):
        """Returns the notes."""
        return self.helm("install", "rescheduler", CHART, "--values=-", **values)

    def upgrade(self, *flags):
        return self.helm("upgrade", "rescheduler", CHART, "--reuse-values", *flags)

    def uninstall(self):
        """Helm waits for the hook's Job, which is run here and then reported as done."""
        plane, labels = self._plane, "app.kubernetes.io/component=release-holds"
        helm = plane.spawn("helm", program("helm"), "uninstall", "rescheduler", *self._where)
        [hook] = wait_for(lambda: plane.items("Pod", labels=labels, fields="status.phase=Running"), "the Job's pod")
        assert self.start("rescheduler-release-holds", "Job", wait=False).process.wait(timeout=60) == 0
        plane.patch("Pod", hook["metadata"]["name"], {"status": {"phase": "Succeeded"}}, self._namespace, "status")
        assert helm.wait(timeout=60) == 0

    def start(self, name="rescheduler", kind="Deployment", **options):
        workload = self._plane.get(kind, name, self._namespace)
        command, *flags = (each for each in container(workload)["args"] if not each.startswith("--listen-address"))
        kubeconfig = self._plane.kubeconfig_for(self._token(pod_spec(workload)["serviceAccountName"]))
        return self._run_rescheduler(*flags, command=command, kubeconfig=kubeconfig, **options)

    def client(self, account="rescheduler"):
        return Api(self._plane.port, self._token(account), self._plane.tls_context())

    def admits_class_in(self, namespace):
        asking = pod("asking", namespace=namespace, priorityClassName=GENTLE_CLASS)
        _, reply = self._plane.call("POST", f"{self._plane.path('Pod', namespace)}?dryRun=All", asking)
        return "kept to trusted namespaces" not in reply.get("message", "")

    def wait_policies(self):
        """The server applies new policies a second after they are made."""
        wait_for(lambda: not self.admits_class_in("default"), "the policies to apply")

    def withdraw_class_policy(self):
        """The server goes on applying a deleted policy for a second, which the next test must not meet."""
        self._plane.call("DELETE", self._plane.path("ValidatingAdmissionPolicyBinding", None))
        wait_for(lambda: self.admits_class_in("default"), "the policy to lapse")

    def _token(self, account):
        assert self._plane.find("ServiceAccount", account, self._namespace), f"the chart made no account {account}"
        return self._plane.service_account_token(self._namespace, account)
