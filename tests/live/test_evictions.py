import json

import pytest

from rescheduler.core.execution.replies import EvictionResult, ReplyStatus
from rescheduler.kube.errors import Unreachable, error_from_reply
from rescheduler.live.execution.evictions import reply_to
from tests.core.rescue.rescues import ONE

KUBEVIRT = 'admission webhook "virt-launcher-eviction-interceptor.kubevirt.io" denied the request: '


@pytest.mark.parametrize(
    ("code", "message", "cause", "status", "result"),
    [
        (404, 'pods "web-1" not found', None, ReplyStatus.DONE, EvictionResult.GONE),
        (
            409,
            "the UID in the precondition (a) does not match the UID in record (b)",
            None,
            ReplyStatus.DONE,
            EvictionResult.GONE,
        ),
        (
            409,
            'Operation cannot be fulfilled on poddisruptionbudgets "web"',
            None,
            ReplyStatus.RETRY,
            EvictionResult.REFUSED,
        ),
        (429, "Cannot evict pod", "DisruptionBudget", ReplyStatus.REFUSED, EvictionResult.REFUSED),
        (
            429,
            KUBEVIRT + 'Eviction triggered evacuation of VMI "a/b"',
            None,
            ReplyStatus.DONE,
            EvictionResult.MIGRATING,
        ),
        (
            429,
            KUBEVIRT + "Evacuation in progress: Eviction triggered evacuation",
            None,
            ReplyStatus.DONE,
            EvictionResult.MIGRATING,
        ),
        (429, KUBEVIRT + "VMI b is not live-migratable", None, ReplyStatus.REFUSED, EvictionResult.REFUSED),
        (429, "Too many requests, please try again later.", None, ReplyStatus.RETRY, EvictionResult.REFUSED),
        (403, "forbidden", None, ReplyStatus.REFUSED, EvictionResult.REFUSED),
        (500, "This pod has more than one PodDisruptionBudget", None, ReplyStatus.REFUSED, EvictionResult.REFUSED),
        (500, "etcdserver: leader changed", None, ReplyStatus.RETRY, EvictionResult.UNKNOWN),
    ],
)
def test_what_each_answer_of_the_eviction_api_means(code, message, cause, status, result):
    body = {"message": message, "details": {"causes": [{"reason": cause}] if cause else []}}
    reply = reply_to(error_from_reply("POST", code, json.dumps(body).encode()), ONE.pod)
    assert (reply.status, reply.result) == (status, result)
    assert reply.refused == (("web-1",) if status is ReplyStatus.REFUSED else ())


def test_with_no_answer_the_eviction_may_have_happened():
    reply = reply_to(Unreachable("no reply"), ONE.pod)
    assert (reply.status, reply.result) == (ReplyStatus.RETRY, EvictionResult.UNKNOWN)
