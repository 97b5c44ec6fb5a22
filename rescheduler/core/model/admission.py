"""What tells whether a new pod is created: LimitRanges, webhooks that fail closed, and dry runs."""

from dataclasses import dataclass
from fractions import Fraction

from rescheduler.core.model.frozen import EMPTY, FrozenMap
from rescheduler.core.model.pods import PodSpec
from rescheduler.core.model.resources import Resources
from rescheduler.core.model.selectors import EVERYTHING, Selector
from rescheduler.core.model.workloads import Template


@dataclass(frozen=True, slots=True)
class Bounds:
    """One entry of a LimitRange."""

    is_per_pod: bool = False  # False: per container
    min: Resources = EMPTY
    max: Resources = EMPTY
    max_ratio: FrozenMap[Fraction] = EMPTY  # of the limit to the request
    default_requests: Resources = EMPTY
    default_limits: Resources = EMPTY


@dataclass(frozen=True, slots=True)
class LimitRange:
    namespace: str
    name: str
    bounds: tuple[Bounds, ...] = ()
    unreadable: bool = False  # it may refuse any pod


@dataclass(frozen=True, slots=True)
class Webhook:
    """A webhook that fails closed for the creation of pods, and that pods of this cluster serve."""

    name: str
    service: str  # as namespace/name
    namespaces: Selector = EVERYTHING
    pods: Selector = EVERYTHING


@dataclass(frozen=True, slots=True)
class ValidatingWebhooks:
    name: str
    webhooks: tuple[Webhook, ...]


@dataclass(frozen=True, slots=True)
class MutatingWebhooks:
    name: str
    webhooks: tuple[Webhook, ...]


@dataclass(frozen=True, slots=True)
class Service:
    """A Service that has a selector."""

    namespace: str
    name: str
    selector: Selector


@dataclass(frozen=True, slots=True)
class Answer:
    """What the API server said to a dry run of a replacement's creation."""

    name: str  # the `question_of` the pods that it is about
    template: Template | None  # it holds for as long as their owner has this one
    spec: PodSpec  # as it came back or, if none did, as we expect it
    refusal: str | None = None
    is_incomplete: bool = False  # a full quota refused the pod, so what admission changes is hidden
    overrules_the_model: bool = False  # it admitted a pod that we would have taken to be refused
