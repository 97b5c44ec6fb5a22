"""Webhooks that fail closed. While no pod of one is Ready, the API server creates none of the pods that it covers."""

from collections.abc import Container, Iterator

from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.admission import MutatingWebhooks, Service, ValidatingWebhooks, Webhook
from rescheduler.core.model.pods import Mark, Pod


def webhook_refusal(pod: Pod, cluster: Cluster) -> str | None:
    """Return, as a clause, the webhook that would have to admit a pod like this one, and that nothing serves."""
    for webhook, service in _covering(pod, cluster):
        if not any(_servers(service, cluster)):
            return f"the webhook {webhook.name} fails closed, and no pod of its Service {webhook.service} is Ready"
    return None


def why_its_webhook_refuses(pod: Pod, cluster: Cluster, gone: Container[str] = ()) -> str | None:
    """Return, as a clause, the webhook that must admit the pod's replacement, and that no other pod serves.

    Once such a pod has gone, nothing brings it back. Nor does anything bring back the pods of two webhooks that must
    admit each other's. `gone` has the UIDs of the pods that leave with it.
    """
    for webhook, service in _covering(pod, cluster) if pod.ready else ():
        if all(each.uid == pod.uid or each.uid in gone for each in _servers(service, cluster)):
            closed = "which fails closed and would refuse its replacement"
            if _serves(pod, service):
                return f"it is the last Ready pod of the webhook {webhook.name}, {closed}"
            if gone and any(_serves(pod, other) for _, other in _served(cluster)):
                return f"it serves a webhook, and would go with the last Ready pod of {webhook.name}, {closed}"
    return None


def _serves(pod: Pod, service: Service) -> bool:
    return pod.namespace == service.namespace and service.selector.matches(pod.labels)


def _served(cluster: Cluster) -> Iterator[tuple[Webhook, Service]]:
    configurations: tuple[ValidatingWebhooks | MutatingWebhooks, ...] = (
        *cluster.all(MutatingWebhooks).values(),
        *cluster.all(ValidatingWebhooks).values(),
    )
    for webhook in (webhook for each in configurations for webhook in each.webhooks):
        if service := cluster.all(Service).get(webhook.service):
            yield webhook, service


def _covering(pod: Pod, cluster: Cluster) -> Iterator[tuple[Webhook, Service]]:
    for webhook, service in _served(cluster):
        if webhook.pods.matches(pod.labels) and webhook.namespaces.matches(cluster.namespace_labels(pod.namespace)):
            yield webhook, service


def _servers(service: Service, cluster: Cluster) -> Iterator[Pod]:
    for namespace, pods in cluster.by_label.matching(service.selector):
        for pod in pods.values() if namespace == service.namespace else ():
            if pod.ready and not (pod.terminating or pod.marks & (Mark.EXPECTED | Mark.PREEMPTED)):
                yield pod
