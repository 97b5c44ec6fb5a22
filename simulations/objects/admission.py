"""What admission refuses or changes pods by: LimitRanges, Pod Security, policies and webhooks."""

from simulations.objects.base import Json, manifest

_API = "admissionregistration.k8s.io/v1"
_NEW_PODS = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}

POD_SECURITY = "pod-security.kubernetes.io/enforce"
RESTRICTED_CONTEXT: Json = {  # of a container that meets the level `restricted`
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def limit_range(namespace: str, kind: str = "Container", **bounds: Json) -> Json:
    return manifest("v1", "LimitRange", "sizes", namespace, spec={"limits": [{"type": kind, **bounds}]})


def refusing_policy(namespace: str, app: str) -> list[Json]:
    """Return a validating policy and its binding, which refuse the new pods of one workload."""
    name = f"{namespace}-{app}"
    match = {
        "resourceRules": [_NEW_PODS],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "objectSelector": {"matchLabels": {"app": app}},
    }
    rule = {"expression": "object.spec.containers.all(c, c.image.contains('@'))", "message": "pin the image by digest"}
    return [
        manifest(_API, "ValidatingAdmissionPolicy", name, spec={"matchConstraints": match, "validations": [rule]}),
        manifest(
            _API, "ValidatingAdmissionPolicyBinding", name, spec={"policyName": name, "validationActions": ["Deny"]}
        ),
    ]


def webhook(app: str, *, namespace: str = "default", kind: str = "Validating", **fields: object) -> list[Json]:
    """Return a webhook for new pods that the pods of this app serve, and its Service."""
    hook = {
        "name": f"{app}.example.com",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": namespace, "name": app}},
        "rules": [_NEW_PODS],
        **fields,
    }
    service = manifest("v1", "Service", app, namespace, spec={"selector": {"app": app}, "ports": [{"port": 443}]})
    return [manifest(_API, f"{kind}WebhookConfiguration", app, webhooks=[hook]), service]
