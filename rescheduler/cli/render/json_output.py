"""What `-o json` and `-o yaml` print. Within a version, fields are only ever added."""

from collections.abc import Sequence
from typing import Any

from rescheduler.analysis.drill import Drill, DrillFinding, Exposed
from rescheduler.analysis.explain import Diagnosis, Exposure
from rescheduler.analysis.harms import Harms
from rescheduler.analysis.not_judged import NotJudged
from rescheduler.analysis.obstacles import Miss, NodeGroup
from rescheduler.analysis.remedies import Remedy
from rescheduler.analysis.simulate import Simulation
from rescheduler.analysis.simulator import Step
from rescheduler.analysis.stops import Advice
from rescheduler.cli.render import phrases
from rescheduler.cli.render.harm_phrases import clause
from rescheduler.core.eviction.rules import Protection
from rescheduler.core.plans.move import Move, Preempted
from rescheduler.core.plans.plan import Plan
from rescheduler.core.rescue.vacancies import Unfilled
from rescheduler.schema.stored.base import format_time

Document = dict[str, Any]
VERSION = 1


def simulation_document(simulation: Simulation) -> Document:
    return {
        "version": VERSION,
        "plans": [_step(step) | {"critical": step.critical} for step in simulation.steps],
        "displaced": [
            {"pod": each.pod.key, "node": each.pod.node, "landsOn": each.lands_on, **preempted_fields(each.preempted)}
            for each in simulation.displaced
        ],
        "notJudged": list(map(_not_judged, simulation.not_judged)),
        "notes": simulation.notes,
        "goesDown": phrases.all_going_down(simulation),
        "worse": simulation.worse,
    }


def drill_document(drill: Drill) -> Document:
    worse = None if drill.worse is None else [str(finding.scenario) for finding in drill.worse]
    return {
        "version": VERSION,
        "scenarios": list(map(_finding, drill.findings)),
        "notJudged": list(map(_not_judged, drill.not_judged)),
        "notes": drill.notes,
        "worse": worse,
        "workloads": list(map(_exposed, drill.exposed())) if drill.of_all_workloads else None,
    }


def _exposed(each: Exposed) -> Document:
    return {
        "workload": each.shortage.workload,
        "verdict": "down" if each.shortage.is_down else "short",
        "pods": each.shortage.had,
        "left": each.shortage.left,
        "scenarios": [{"kind": scenario.kind, "subject": scenario.subject} for scenario in each.worst],
        "milderScenarios": each.milder,
    }


def _not_judged(each: NotJudged) -> Document:
    return {"pod": each.pod.key, "reason": each.reason, "stuck": each.is_stuck}


def diagnosis_document(diagnosis: Diagnosis) -> Document:
    return {
        "version": VERSION,
        "pod": diagnosis.step.plan.pod.key,
        "state": "pending",
        "critical": diagnosis.step.critical,
        "plan": _step(diagnosis.step),
        "nodeGroups": list(map(_group, diagnosis.groups)),
        "nearestMisses": list(map(_miss, diagnosis.misses)),
        "remedies": list(map(_remedy, diagnosis.remedies)),
        "notes": diagnosis.notes,
        "stranded": list(map(stranded_document, diagnosis.stranded)),
    }


def stranded_document(stranded: Unfilled) -> Document:
    vacancy, replacement = stranded
    return {
        "pod": vacancy.victim,
        "node": vacancy.node,
        "time": format_time(vacancy.time),
        "for": vacancy.pod,
        "rescue": vacancy.rescue,
        "preempted": vacancy.preempted,
        "replacement": replacement and replacement.key,
    }


def exposure_document(exposure: Exposure) -> Document:
    return {
        "version": VERSION,
        "pod": exposure.pod.key,
        "state": "bound",
        "node": exposure.pod.node,
        "evictable": exposure.could_be_victim,
        "needsSurge": exposure.by_surge,
        "protection": exposure.protection and _protection(exposure.protection),
        "landsOn": exposure.lands_on,
        "strandedBecause": exposure.stranded_because,
        "goesDown": exposure.goes_down,
        "stranded": list(map(stranded_document, exposure.stranded)),
        **preempted_fields(exposure.preempts),
        "victimOf": exposure.victim_of and exposure.victim_of.pod.key,
        "preemptedFor": exposure.preempted_in and exposure.preempted_in.pod.key,
    }


def _group(group: NodeGroup) -> Document:
    return {"causes": group.causes, "nodes": [each.node for each in group.members], "nearest": group.detail}


def _miss(miss: Miss) -> Document:
    return {
        "node": miss.node,
        "details": [each.detail for each in miss.obstacles.refusals],
        "evictable": [pod.key for pod in miss.evictable],
        "kept": [{"pod": each.pod.key} | _protection(each.protection) for each in miss.kept],
    }


def _protection(protection: Protection) -> Document:
    return {"rule": protection.rule, "detail": protection.detail, "budget": protection.budget and protection.budget.key}


def _remedy(remedy: Remedy) -> Document:
    changes = [{"kind": each.lever, "text": each.text, "command": each.command} for each in remedy.changes]
    return {"changes": changes, "plan": plan_document(remedy.plan), "harms": _harms(remedy.harms)}


def _harms(harms: Harms) -> list[Document]:
    return [{"kind": each.kind, "subject": each.subject, "text": clause([each])} for each in harms]


def _finding(finding: DrillFinding) -> Document:
    return {
        "kind": finding.scenario.kind,
        "subject": finding.scenario.subject or None,
        "verdict": finding.verdict,
        "atRisk": finding.at_risk,
        "placed": finding.placed,
        "remedy": finding.remedy and finding.remedy.text,
        "remedyHarms": _harms(finding.remedy.harms if finding.remedy else ()),
        "plans": [_step(step) for step in finding.steps],
    }


def advice_document(advice: Advice) -> Document:
    return {"text": advice.text, "command": advice.command, "harms": _harms(advice.harms)}


def _step(step: Step) -> Document:
    then = step.stop.plan if step.stop else step.later
    return plan_document(step.plan) | {
        "blocker": step.blocker,
        "waitsForBudget": step.later is not None,
        "then": then and plan_document(then),
        "next": step.stop and advice_document(step.stop.remedy),
    }


def plan_document(plan: Plan) -> Document:
    other = plan.runner_up
    return {
        "pod": plan.pod.key,
        "outcome": plan.outcome,
        "node": plan.node,
        "group": [{"pod": pod, "node": node} for pod, node in plan.group_targets.items()] or None,
        "reason": plan.reason,
        "victims": [_victim(each, part) for part in plan.by_pod for each in part.moves],
        "goesDown": plan.goes_down,
        **preempted_fields(plan.preempted),
        "blocker": plan.blocker,
        "stuckBecause": plan.stuck_because or None,
        "holds": (*plan.holds, *plan.rooms),
        "awaits": [pod.key for pod in plan.awaits],
        "proven": plan.proven,
        "runnerUp": other
        and {"node": other.node, "victims": [pod.key for pod in other.victims], "lostBecause": other.lost_because},
    }


def _victim(victim: Move, plan: Plan) -> Document:
    return {
        "pod": victim.pod.key,
        "node": victim.pod.node,
        "for": (victim.makes_room_for or plan.pod).key,
        "landsOn": victim.lands_on,
        "strandedBecause": victim.doubt,
        "reason": victim.reason,
        "priority": victim.pod.spec.priority,
        "budget": victim.budget,
        "surge": victim.surge and victim.surge.key,
        "restarts": [pod.key for pod in victim.restarts],
        "waitsForAPeer": victim.waits_for_a_peer,
    }


def preempted_fields(preempted: Sequence[Preempted]) -> Document:
    """Return the pods by name, and each preemption in full."""
    return {"preempted": [each.pod.key for each in preempted], "preemptions": list(map(_preemption, preempted))}


def _preemption(preempted: Preempted) -> Document:
    return {
        "pod": preempted.pod.key,
        "node": preempted.pod.node,
        "priority": preempted.pod.spec.priority,
        "by": preempted.by.key,
        "landsOn": preempted.lands_on,
        "brokenBudget": preempted.broken_budget,
        "protection": preempted.harm and _protection(preempted.harm),
    }
