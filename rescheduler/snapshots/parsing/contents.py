"""The Kubernetes objects in the text of one file."""

import re
from collections.abc import Callable, Iterator

from rescheduler.schema.kubernetes.fields import Json
from rescheduler.schema.kubernetes.kinds import kind_of
from rescheduler.snapshots.parsing import limits
from rescheduler.snapshots.parsing.documents import USE_JSON, Identify, NoData, NotKubernetes, is_read, objects_in
from rescheduler.snapshots.parsing.json_stream import json_documents
from rescheduler.snapshots.parsing.kubectl_noise import is_kubectl_noise, skip_kubectl_noise
from rescheduler.snapshots.parsing.limits import BadFile
from rescheduler.snapshots.parsing.text import Text

Warn = Callable[[str], None]

_BLANK = re.compile(r"[ \t\n\ufeff\x1a]*")
_JSON_START = re.compile(r"""[\[\s]*(\{\s*("|\}|$)|\]|\[$)|\[\s*$""")  # flow YAML leaves its keys bare
_TABLE = re.compile(r"(NAMESPACE|NAME|LAST SEEN)( {2,}|\t)[A-Z]")
_DESCRIPTION = re.compile(r"Name: {2,}\S")
_ENOUGH_TO_TELL = 256
_MOST_COMPLAINTS = 10


def objects_in_text(text: Text, warn: Warn, identify: Identify = lambda _: None) -> Iterator[Json]:
    """Yield the file's objects, then warn of kubectl's errors among them. Raises BadFile, also if there is none."""
    complaints: list[str] = []

    def complain(line: str) -> None:
        if len(complaints) < _MOST_COMPLAINTS:
            complaints.append(line)

    if not _next_content(text):
        raise NoData(text.name, "there is no object in it")
    found = False
    try:
        for item in _parsed(text, complain, identify):
            found = True
            limits.count_values(text.name, item)
            yield item
    except RecursionError:  # through aliases, which the YAML parser does not walk again
        raise limits.too_deep(text.name) from None
    if complaints and not found:
        cause = f"it holds only an error from kubectl ({complaints[0]})"
        raise BadFile(text.name, cause, "mend that, and record the cluster again")
    if not found:
        raise NotKubernetes(text.name, "there is no object in it")
    for line in complaints:
        warn(f"{text.name} holds an error from kubectl, so it may be incomplete: {line}")


def _parsed(text: Text, complain: Warn, identify: Identify) -> Iterator[Json]:
    """Yield the objects of any number of JSON values, and then of YAML to the end of the file."""
    while ahead := _next_content(text):
        if is_kubectl_noise(ahead):
            skip_kubectl_noise(text.take_line(), text, complain)
        elif _JSON_START.match(ahead):
            for document in json_documents(text):
                yield from objects_in(document, identify)
        elif _TABLE.match(ahead) or _DESCRIPTION.match(ahead):
            form = "a table from `kubectl get`" if _TABLE.match(ahead) else "text from `kubectl describe`"
            raise BadFile(text.place(), f"this is {form}, which leaves out most of each object", USE_JSON)
        else:
            text.position = _start_of_indentation(text)
            yield from _yaml_objects(text, complain, identify)


def _yaml_objects(text: Text, complain: Warn, identify: Identify) -> Iterator[Json]:
    """Yield the objects in the rest of the text, and refuse it if it ends in the middle of one.

    Truncated YAML can still be valid. Unless a list's closing fields follow its items, the only sign is a last object
    that has no final line break and cannot be read.
    """
    from rescheduler.snapshots.parsing.yaml_stream import YamlDocuments  # PyYAML is slow to import

    documents = YamlDocuments(text, complain)
    last: Json = {}
    open_ended = False
    for document in documents:
        for item in objects_in(document, identify):
            if is_read(item):
                documents.refuse_repeated_keys(item)
            is_list = "items" in item
            open_ended = document.may_be_cut and (not is_list or list(item)[-1] == "items")
            last = last if is_list else item
            yield item
    if open_ended and documents.ends_in_mid_line:
        kind = kind_of(None, last.get("kind", ""))
        if kind and kind.parse(last).warning:
            raise BadFile(text.place(), "the YAML ends in the middle of an object, so the file is truncated")


def _next_content(text: Text) -> str:
    text.skip(_BLANK)
    return text.peek(_ENOUGH_TO_TELL)


def _start_of_indentation(text: Text) -> int:
    """Return where this line's indentation starts. YAML pasted from a page is often indented as a whole."""
    return len(text.window[: text.position].rstrip(" "))
