"""The pod that an owner would send to the API server in another's place, as JSON."""

from rescheduler.core.model.pods import POD_INDEX
from rescheduler.schema.kubernetes.fields import Json

_LABELS_OF_ONE_POD = (
    POD_INDEX,
    "statefulset.kubernetes.io/pod-name",
    "controller-revision-hash",
    "batch.kubernetes.io/job-completion-index",
)
_SET_LATER = ("nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers")  # not by the pod's maker


def from_template(owner_spec: Json, old: Json) -> Json:
    """Return the pod that a built-in owner makes. What it adds for one ordinal or index is taken from the old pod."""
    metadata, spec = owner_spec["template"].get("metadata", {}), owner_spec["template"]["spec"]
    own_labels = {key: value for key, value in old["metadata"].get("labels", {}).items() if key in _LABELS_OF_ONE_POD}
    claimed = {each["metadata"]["name"] for each in owner_spec.get("volumeClaimTemplates", ())}
    volumes = [each for each in old["spec"].get("volumes", ()) if each["name"] in claimed]
    volumes += (each for each in spec.get("volumes", ()) if each["name"] not in claimed)
    identity = {key: old["spec"][key] for key in ("hostname", "subdomain") if key in old["spec"]}
    labelled = metadata | {"labels": own_labels | metadata.get("labels", {})}
    return _pod(old, labelled, identity | spec | {"volumes": volumes})


def another_like(old: Json) -> Json:
    """Return the old pod as a new one, which is the best guess where there is no template."""
    return _pod(old, old["metadata"], {key: value for key, value in old["spec"].items() if key not in _SET_LATER})


def _pod(old: Json, metadata: Json, spec: Json) -> Json:
    """Return a pod with the old one's owners, since webhooks look at those.

    `blockOwnerDeletion` is left out: it could need a right that the user lacks.
    """
    fields = ("apiVersion", "kind", "name", "uid", "controller")
    owners = [{key: each.get(key) for key in fields} for each in old["metadata"].get("ownerReferences", ())]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "generateName": old["metadata"].get("generateName") or f"{old['metadata']['name']}-",
            "namespace": old["metadata"]["namespace"],
            "labels": metadata.get("labels"),
            "annotations": metadata.get("annotations"),
            "ownerReferences": owners,
        },
        "spec": spec,
    }
