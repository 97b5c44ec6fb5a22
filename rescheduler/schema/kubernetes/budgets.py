"""PodDisruptionBudgets, as the Eviction API reads them."""

from typing import Annotated, Final, Required

from typing_extensions import TypedDict

from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.pods import Owner
from rescheduler.core.model.selectors import EVERYTHING
from rescheduler.schema.kubernetes.create_failures import FailureCondition, failure_in, only_with_reason
from rescheduler.schema.kubernetes.fields import (
    NOTHING,
    CountOrPercentage,
    Metadata,
    OwnerReference,
    is_behind,
    namespace_of,
    owner_in,
)
from rescheduler.schema.kubernetes.label_selectors import LabelSelectorJson, selector_of

MANAGED_BY: Final = "app.kubernetes.io/managed-by"
_MOST_DISRUPTED_PODS = 2000  # beyond it the Eviction API answers 403


BudgetLabels = TypedDict("BudgetLabels", {"app.kubernetes.io/managed-by": str}, total=False)


class BudgetMetadata(Metadata, TypedDict, total=False):
    generation: int
    ownerReferences: list[OwnerReference]
    labels: BudgetLabels


class BudgetSpec(TypedDict, total=False):
    selector: LabelSelectorJson
    minAvailable: CountOrPercentage
    maxUnavailable: CountOrPercentage
    unhealthyPodEvictionPolicy: str


class BudgetStatus(TypedDict, total=False):
    observedGeneration: int
    disruptionsAllowed: int
    currentHealthy: int
    desiredHealthy: int
    expectedPods: int
    disruptedPods: dict[str, str]
    conditions: Annotated[list[FailureCondition], only_with_reason("SyncFailed")]


class BudgetJson(TypedDict, total=False):
    metadata: Required[BudgetMetadata]
    spec: Required[BudgetSpec]
    status: BudgetStatus


def budget_of(budget: BudgetJson) -> Budget:
    metadata, spec = budget["metadata"], budget["spec"]
    status: BudgetStatus = budget.get("status", NOTHING)
    disrupted = frozenset(status.get("disruptedPods", ()))
    failure, owner = failure_in(status.get("conditions", ())), _custom_owner(metadata)
    return Budget(
        namespace_of(metadata),
        metadata["name"],
        selector_of(spec.get("selector")),
        allowed=0 if failure or len(disrupted) > _MOST_DISRUPTED_PODS else max(0, status.get("disruptionsAllowed", 0)),
        healthy=status.get("currentHealthy", 0),
        desired=status.get("desiredHealthy", 0),
        expected=status.get("expectedPods", 0),
        stale=is_behind(status.get("observedGeneration"), metadata.get("generation")),
        always_evicts_unhealthy=spec.get("unhealthyPodEvictionPolicy") == "AlwaysAllow",
        disrupted=disrupted,
        min_available=spec.get("minAvailable"),
        max_unavailable=spec.get("maxUnavailable"),
        failure=failure,
        owner=owner,
        is_operated=owner is not None or _has_an_operator(metadata),
    )


def _custom_owner(metadata: BudgetMetadata) -> Owner | None:
    """Return the custom resource that owns the budget. It need not be the controller: Strimzi's is not."""
    references = sorted(metadata.get("ownerReferences", ()), key=lambda each: not each.get("controller"))
    owners = (owner_in(each, namespace_of(metadata)) for each in references)
    return next((each for each in owners if not each.is_built_in), None)


def _has_an_operator(metadata: BudgetMetadata) -> bool:
    """True if the budget's label names an operator, or its namespace is one of OpenShift's.

    OpenShift's operators leave no mark on their budgets, which include the guard of etcd's quorum.
    """
    manager = metadata.get("labels", NOTHING).get(MANAGED_BY, "")
    return "operator" in manager.lower() or namespace_of(metadata).startswith("openshift-")


def unreadable_budget(remains: BudgetJson) -> Budget:
    """Return a stand-in that protects every pod of its namespace, however many spares start."""
    metadata = remains["metadata"]
    return Budget(namespace_of(metadata), metadata["name"], EVERYTHING, stale=True, max_unavailable=0)
