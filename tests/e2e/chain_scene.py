"""The cluster that the tests of chains share, and the chart's rights and policies for its controller."""

from pathlib import Path

import yaml

from simulations import objects as o
from simulations.control_plane.api import Api
from simulations.waiting import wait_for

THE_CHAIN = ["mid", "small", "small"]
_MANIFESTS = Path(__file__).parents[2] / "deploy/manifests"
_RIGHTS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_POLICIES = ("rescheduler-nodes", "rescheduler-pods")


def install_account(plane):
    """Create the chart's account with its roles and the policies on its writes, and return its token."""
    texts = ((_MANIFESTS / name).read_text() for name in ("dry-run/rescheduler.yaml", "live/rbac.yaml"))
    everything = (each for text in texts for each in yaml.safe_load_all(text) if each)
    plane.create(*(each for each in everything if each["kind"] in _RIGHTS or each["metadata"]["name"] in _POLICIES))
    return plane.service_account_token("kube-system", "rescheduler")


def wait_policies(plane, token):
    """The server applies new policies a second after they are made."""
    client, change = Api(plane.port, token, plane.tls_context()), {"metadata": {"labels": {"any": "label"}}}
    paths = plane.path("Node", None, "a"), plane.path("Pod", "default", plane.pods("small")[0]["metadata"]["name"])

    def is_refused(path):
        return "ValidatingAdmissionPolicy" in client.call("PATCH", f"{path}?dryRun=All", change)[1].get("message", "")

    wait_for(lambda: all(map(is_refused, paths)), "the policies to be in force")
    client.disconnect()


def scattered_room(plane, *on_a, beside=(), **small):
    """`mid` must leave a, and fits on b only once both pods of `small` have gone from there to c and d."""
    sizes = {"a": 4, "b": 3 + len(beside), "c": 1, "d": 1}
    plane.create(o.gentle_class(), *(o.node(name, str(cpu)) for name, cpu in sizes.items()))
    makers = o.deployment("small", "1", replicas=2, **small)
    plane.arrange({"a": on_a or [o.deployment("mid", "3")], "b": [makers, *beside]})


def database(plane):
    """Return a `mid` that has state."""
    plane.create(*o.bound_claim("data"))
    return o.stateful_set("mid", "3", volumes=[o.mount("data")])


def need(plane, node="a", name="critical", cpu="4"):
    plane.create(o.critical_deployment(name, cpu, nodeSelector={o.HOST: node}))
