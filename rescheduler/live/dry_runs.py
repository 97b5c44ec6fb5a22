"""Asks the API server what admission makes of each replacement, by creating it as a dry run.

That takes the right to create pods, which is as good as cluster-admin. So only commands ask, with their user's
credentials, and never the controller.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from rescheduler.core.eviction.owner_response import When, is_per_node, response_to
from rescheduler.core.eviction.refusals import why_never_admitted
from rescheduler.core.eviction.replacement import question_of, replacement_spec, template_of
from rescheduler.core.index.cluster import Cluster
from rescheduler.core.model.admission import Answer
from rescheduler.core.model.frozen import FrozenMap, shared
from rescheduler.core.model.pods import Pod, PodSpec
from rescheduler.core.model.quantity import parse_quantity
from rescheduler.core.model.resources import rounded_up
from rescheduler.core.model.wording import counted, some_of
from rescheduler.kube.backoff import Backoff
from rescheduler.kube.client import Client
from rescheduler.kube.errors import ApiError, KubeError, is_transient
from rescheduler.kube.permissions import Permission, missing_permissions
from rescheduler.kube.writes import all_of
from rescheduler.live.live_pod import read_pod
from rescheduler.live.new_pods import another_like, from_template
from rescheduler.live.owner_reads import find
from rescheduler.schema.kubernetes.create_failures import shortened
from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import POD, kind_of
from rescheduler.schema.kubernetes.quotas import requested_resource

_AT_ONCE, _ATTEMPTS, _LONGEST_BACKOFF = 8, 3, 2.0
_BY_ADMISSION = ("denied the request", "failed calling webhook")  # whatever the status code


class Asked(NamedTuple):
    answers: list[Answer]
    not_asked: list[str]  # what was left out, each with why


async def ask_about_replacements(
    client: Client, pods: Iterable[Pod], cluster: Cluster, progress: Callable[[int, int], None]
) -> Asked:
    """Return the answer for each distinct replacement of these pods. Nothing is created."""
    replaced = (pod for pod in pods if response_to(pod, cluster).when < When.NEVER and not is_per_node(pod, cluster))
    distinct = {question_of(pod, cluster): pod for pod in replaced}.values()
    rights = (Permission("create", "pods", "", each) for each in sorted({pod.namespace for pod in distinct}))
    barred = [each.namespace for each in await missing_permissions(client, rights)]
    allowed, asked = [pod for pod in distinct if pod.namespace not in barred], Asked([], [])
    failures, turns = list[KubeError](), asyncio.Semaphore(_AT_ONCE)

    async def ask(pod: Pod) -> None:
        async with turns:
            try:
                asked.answers.extend(filter(None, [await _ask(client, pod, cluster)]))
            except KubeError as error:
                failures.append(error)
            progress(len(asked.answers) + len(failures), len(allowed))

    await all_of(map(ask, allowed))
    if barred:
        asked.not_asked.append(f"the replacements in {some_of(barred)}, for lack of the right to create pods there")
    if hidden := sum(each.is_incomplete for each in asked.answers):
        asked.not_asked.append(
            f"what admission changes in {counted(hidden, 'replacement')}, since a full quota hides that"
        )
    if failures:
        asked.not_asked.append(f"{counted(len(failures), 'replacement')}: {failures[0]}")
    return asked


async def _ask(client: Client, pod: Pod, cluster: Cluster) -> Answer | None:
    """Return None if the pod or its owner has gone meanwhile."""
    if (new := await _replacement(client, pod, cluster)) is None:
        return None
    answer = Answer(question_of(pod, cluster), template_of(pod, cluster), _accepted(replacement_spec(pod, cluster)))
    try:
        admitted = POD.parse(await _create_as_a_dry_run(client, new)).value
    except ApiError as error:
        if is_transient(error) and not any(words in error.message for words in _BY_ADMISSION):
            raise
        if "Duplicate value" in error.message and answer.template is None:  # our copy has its sidecar already
            raise
        if (said := shortened(error.message)).startswith("exceeded quota"):  # it still counts the old pod
            return replace(answer, spec=_as_the_quota_saw(answer.spec, said), is_incomplete=True)
        return replace(answer, refusal=said)
    if not isinstance(admitted, Pod):
        return answer
    spec = _accepted(admitted.spec)
    return replace(answer, spec=spec, overrules_the_model=why_never_admitted(pod, spec, cluster) is not None)


def _as_the_quota_saw(spec: PodSpec, refusal: str) -> PodSpec:
    """Return the spec with the sizes that the refusal names. A quota is the last to be asked, so they are final."""
    listed = refusal.partition("requested: ")[2].partition(", ")[0].split(",")
    requests, limits = dict[str, Fraction](), dict[str, Fraction]()
    for entry, _, amount in (each.partition("=") for each in listed):
        with suppress(ValueError):
            if entry.startswith("limits."):
                limits[entry.removeprefix("limits.")] = parse_quantity(amount)
            elif name := requested_resource(entry):
                requests[name] = parse_quantity(amount)
    sized = FrozenMap(spec.requests | rounded_up(requests)), FrozenMap(spec.limits | rounded_up(limits))
    return shared(replace(spec, requests=sized[0], limits=sized[1]))


def _accepted(spec: PodSpec) -> PodSpec:
    """Pod Security has let it through, perhaps by an exemption that no object shows."""
    return shared(replace(spec, violations=frozenset()))


async def _replacement(client: Client, pod: Pod, cluster: Cluster) -> Json | None:
    old, owner = await read_pod(client, pod), pod.owner
    kind = kind_of(owner.api_version, owner.kind) if owner and template_of(pod, cluster) else None
    if old is None or owner is None or kind is None:
        return old and another_like(old)
    workload = await find(client, f"{kind.path_in(pod.namespace)}/{owner.name}")
    return workload and from_template(workload["spec"], old)


async def _create_as_a_dry_run(client: Client, pod: Json) -> Json:
    path, backoff = POD.path_in(pod["metadata"]["namespace"]), Backoff(_LONGEST_BACKOFF)
    for _ in range(_ATTEMPTS - 1):
        try:
            return await client.post(path, pod, {"dryRun": "All"})
        except KubeError as error:
            if not is_transient(error):
                raise
            await backoff.wait(error)
    return await client.post(path, pod, {"dryRun": "All"})
