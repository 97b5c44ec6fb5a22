"""Admission webhooks, and the Services that lead to their pods. No URL, path or certificate is read."""

from typing import Required

from typing_extensions import TypedDict

from rescheduler.core.model.admission import MutatingWebhooks, Service, ValidatingWebhooks, Webhook
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.schema.kubernetes.fields import NOTHING, Metadata, namespace_of
from rescheduler.schema.kubernetes.label_selectors import LabelSelectorJson, selector_of

POD_RESOURCES = frozenset({"pods", "pods/*", "*", "*/*"})  # a rule with any of these resources covers pods


class WebhookRule(TypedDict, total=False):
    apiGroups: list[str]
    operations: list[str]
    resources: list[str]
    scope: str


class ServiceReference(TypedDict):
    namespace: str
    name: str


class ClientConfig(TypedDict, total=False):
    service: ServiceReference


class WebhookJson(TypedDict, total=False):
    name: Required[str]
    clientConfig: ClientConfig
    failurePolicy: str
    rules: list[WebhookRule]
    namespaceSelector: LabelSelectorJson
    objectSelector: LabelSelectorJson


class ConfigurationJson(TypedDict, total=False):
    metadata: Required[Metadata]
    webhooks: list[WebhookJson]


def validating_webhooks_of(configuration: ConfigurationJson) -> ValidatingWebhooks | None:
    webhooks = _closed_to_pods(configuration)
    return ValidatingWebhooks(configuration["metadata"]["name"], webhooks) if webhooks else None


def mutating_webhooks_of(configuration: ConfigurationJson) -> MutatingWebhooks | None:
    webhooks = _closed_to_pods(configuration)
    return MutatingWebhooks(configuration["metadata"]["name"], webhooks) if webhooks else None


def _closed_to_pods(configuration: ConfigurationJson) -> tuple[Webhook, ...]:
    """Return the webhooks that fail closed for a pod's creation. Their `matchConditions` are taken to be met."""
    return tuple(
        Webhook(
            each["name"],
            f"{service['namespace']}/{service['name']}",
            selector_of(each.get("namespaceSelector")) or EVERYTHING,
            selector_of(each.get("objectSelector")) or EVERYTHING,
        )
        for each in configuration.get("webhooks", ())
        if (service := each.get("clientConfig", NOTHING).get("service"))
        and each.get("failurePolicy") != "Ignore"
        and any(map(_covers_new_pods, each.get("rules", ())))
    )


def _covers_new_pods(rule: WebhookRule) -> bool:
    return (
        not {"", "*"}.isdisjoint(rule.get("apiGroups", ()))
        and not {"CREATE", "*"}.isdisjoint(rule.get("operations", ()))
        and not POD_RESOURCES.isdisjoint(rule.get("resources", ()))
        and rule.get("scope") != "Cluster"
    )


class ServiceSpec(TypedDict, total=False):
    selector: dict[str, str]


class ServiceJson(TypedDict, total=False):
    metadata: Required[Metadata]
    spec: ServiceSpec


def service_of(service: ServiceJson) -> Service | None:
    """Return the Service, or None if it has no selector, since nothing then tells which pods serve it."""
    metadata, labels = service["metadata"], service.get("spec", NOTHING).get("selector")
    selector = selector_of({"matchLabels": labels}) if labels else None
    return Service(namespace_of(metadata), metadata["name"], selector) if selector else None
