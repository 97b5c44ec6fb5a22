"""What `-o json` and `-o yaml` print of a status, and of a workload."""

from rescheduler.analysis.explain_workload import Account
from rescheduler.analysis.problems import Problem
from rescheduler.analysis.status import Status
from rescheduler.cli.render.json_output import (
    VERSION,
    Document,
    advice_document,
    diagnosis_document,
    plan_document,
    stranded_document,
)
from rescheduler.core.rescue.ledger import Share
from rescheduler.schema.stored.base import format_time


def status_document(status: Status) -> Document:
    return {
        "version": VERSION,
        "time": format_time(status.now),
        "needsPerson": status.needs_a_person,
        "controller": _controller(status),
        "problems": list(map(_problem, status.problems)),
    }


def account_document(account: Account) -> Document:
    return {
        "version": VERSION,
        "workload": str(account.workload),
        "state": "workload",
        "ready": account.ready,
        "wanted": account.wanted,
        "ended": account.ended,
        "needsPerson": account.needs_a_person,
        "problems": list(map(_problem, account.problems)),
        "pod": account.diagnosis and diagnosis_document(account.diagnosis),
        "onceMade": account.once_made and plan_document(account.once_made),
    }


def _controller(status: Status) -> Document:
    controller = status.controller
    ledger, cap = controller.ledger if controller.has_brakes else None, controller.hourly_cap
    return {
        "mode": controller.presence,
        "namespace": controller.namespace,
        "readyPods": controller.pods,
        "leader": controller.leader,
        "paused": controller.paused if controller.has_brakes else None,
        "capLeft": {share: ledger.left(share, cap, status.now) for share in Share}
        if ledger and cap is not None
        else None,
        "breakers": status.breakers,
        "holds": [
            {
                "node": node,
                "rescue": hold and hold.rescue,
                "kind": hold and hold.kind,
                "since": hold and format_time(hold.since),
            }
            for node, hold in controller.holds
        ],
        "surges": [{"workload": workload, "rescue": record.rescue} for workload, record in status.surges],
        "faults": [
            {"cause": each.cause, "reason": each.text, "next": advice_document(each.advice)} for each in status.faults
        ],
    }


def _problem(problem: Problem) -> Document:
    finding = problem.finding
    return {
        "workload": str(problem.workload),
        "critical": problem.critical,
        "state": finding.state,
        "cause": finding.cause,
        "reason": finding.reason,
        "next": advice_document(finding.next),
        "needsPerson": finding.needs_a_person,
        "count": problem.count,
        "wanted": problem.wanted,
        "since": format_time(problem.since) if problem.since else None,
        "pods": [pod.key for pod in problem.pods],
        "goesDown": problem.goes_down,
        "stranded": list(map(stranded_document, problem.stranded)),
    }
