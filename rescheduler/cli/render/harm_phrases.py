"""How every output words the harm that advice would do."""

from collections.abc import Iterable
from itertools import groupby

from rescheduler.analysis.harms import Harm, HarmKind, worst_first
from rescheduler.core.model.wording import some_of

_CLAUSES = {
    HarmKind.RESERVED_NODE: "lets it onto nodes that are kept for something else, by {}",
    HarmKind.GOES_DOWN: "takes down {}",
    HarmKind.STRANDED: "strands {}",
    HarmKind.PROTECTION: "overrides the protection of {}",
    HarmKind.LOST_WORK: "loses the work of {}",
    HarmKind.SHORT_BUDGET: "loosens a budget that is already short of pods: {}",
    HarmKind.BROKEN_BUDGET: "makes kube-scheduler break the budget {}",
    HarmKind.LOST_DATA: "loses the data of {}",
    HarmKind.STRANDED_STATE: "strands a pod with state: {}",
}


def clause(harms: Iterable[Harm], most: int | None = 3) -> str:
    """Say the harms, worst first, and name up to `most` subjects of each kind."""
    clauses = []
    for kind, alike in groupby(worst_first(harms), key=lambda each: each.kind):
        subjects = [f"{each.subject} ({each.detail})" if each.detail else each.subject for each in alike]
        clauses.append(_CLAUSES[kind].format(some_of(subjects, most)))
    return "; ".join(clauses)


def harm_line(harms: Iterable[Harm], most: int | None = 3) -> list[tuple[str, str]]:
    """Return a (label, text) line to follow a plan or a piece of advice, if that does harm."""
    return [("Harm", f"That {said}.")] if (said := clause(harms, most)) else []


def warnings(harms: Iterable[Harm], most: int | None = 3) -> list[str]:
    """Return the `harm_line` as a sentence, for an output that has no labels."""
    return [f"Harm: that {said}."] if (said := clause(harms, most)) else []
