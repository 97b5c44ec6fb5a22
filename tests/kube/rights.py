"""Waits for the API server's caches of accounts and roles, which lag behind a write."""

from simulations.control_plane.api import Api
from simulations.objects import manifest
from simulations.waiting import wait_for

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
_GROUPS_OF_EVERYONE = {"authorization.k8s.io", "authentication.k8s.io", "certificates.k8s.io"}


def wait_rules(plane, token, namespace, rules):
    """Wait until the token is accepted, and has these rules and none that an earlier test gave its account."""
    client = Api(plane.port, token, plane.tls_context())
    review = manifest("authorization.k8s.io/v1", "SelfSubjectRulesReview", "", spec={"namespace": namespace})

    def in_force():
        status, reply = client.call("POST", _REVIEWS, review)
        if status != 201:
            return False
        own = [rule for rule in reply["status"]["resourceRules"] if _GROUPS_OF_EVERYONE.isdisjoint(rule["apiGroups"])]
        return own == list(rules)

    wait_for(in_force, "the account's rules to apply")
