"""Replaces every name in a snapshot in such a way that each plan stays the same.

Text in a field that this file does not know is replaced too, so a field that we start to read later cannot leak by
oversight.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from rescheduler.core.eviction.groups import RAY_HEAD
from rescheduler.core.eviction.machines import CPU_LABELS
from rescheduler.core.model.budgets import Budget
from rescheduler.core.model.devices import BY_CLASS_NAME
from rescheduler.core.model.nodes import HOLD_ANNOTATION
from rescheduler.core.model.operators import KUEUE_MANAGED
from rescheduler.core.model.policy import CRITICAL_CLASS, DEFAULT_TAINT_KEY, Policy
from rescheduler.core.model.selectors import Operator
from rescheduler.core.rescue.hold import RoomOfChain
from rescheduler.schema.kubernetes import kinds
from rescheduler.schema.kubernetes.annotations import INDEX_FAILURES, MARKING_LABELS, duration_of
from rescheduler.schema.kubernetes.budgets import MANAGED_BY
from rescheduler.schema.kubernetes.fields import DEFAULT_NAMESPACE, Json
from rescheduler.schema.kubernetes.groups import GROUP_KEYS, SIZE_ANNOTATIONS
from rescheduler.schema.kubernetes.nodes import NAMESPACE_NAME
from rescheduler.schema.kubernetes.pod_specs import SYSTEM_CLASSES
from rescheduler.schema.kubernetes.pod_volumes import system_folder_of
from rescheduler.schema.stored.base import Unreadable
from rescheduler.schema.stored.hold import read_hold, write_hold
from rescheduler.snapshots.anonymize import well_known
from rescheduler.snapshots.anonymize.devices import DeviceAnonymizer
from rescheduler.snapshots.anonymize.pseudonyms import WORD, Numbers, Uids, Words

_LABEL_MAPS = frozenset({"labels", "matchLabels", "nodeSelector", "selector"})
_QUANTITY_MAPS = frozenset({
    "requests", "limits", "allocatable", "allocatedResources", "capacity", "overhead", "podFixed", "hard", "used",
    "max", "min", "default", "defaultRequest", "maxLimitRequestRatio",
})  # fmt: skip
_COUNTS = {INDEX_FAILURES, *SIZE_ANNOTATIONS}
_NAMING_ANNOTATIONS = ("/selected-node", "/storage-class", "group-name", "/config.mirror")
_SWITCH = re.compile(r"true|false|yes|New|Pending|Running|Complete|Failed", re.IGNORECASE)
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Anonymizer:
    """Replaces the names in a snapshot's objects.

    Whatever the policy names is kept, such as namespaces and classes, so that the same flags give the same plans.
    """

    def __init__(self, policy: Policy) -> None:
        named = {DEFAULT_NAMESPACE, "kube-system", *policy.trusted_namespaces, *policy.protected_namespaces}
        self._name, self._namespace, self._numbers, self._uids = Words(), Words(named), Numbers(), Uids()
        self._classes = {CRITICAL_CLASS, *SYSTEM_CLASSES, *policy.critical_classes}
        self._profiles = policy.profiles
        selected = policy.critical_selector.requirements if policy.critical_selector else ()
        self._keys = {*well_known.KEYS, DEFAULT_TAINT_KEY, policy.taint_key, *(each.key for each in selected)}
        self._selected = {(each.key, value) for each in selected for value in each.values}
        self._open_keys = well_known.OPEN_KEYS | {
            each.key for each in selected if each.operator in (Operator.GT, Operator.LT)
        }
        self._compared_keys: set[str] = set()
        self._devices = DeviceAnonymizer(self._value)

    def anonymized(self, objects: Callable[[], Iterable[Json]]) -> Iterator[Json]:
        """Return the objects with their names replaced.

        `objects` is called several times, because stand-ins can keep the names' order only once every name is known.
        """
        for item in filter(_is_of_dra, objects()):
            self._devices.note(item)
        for item in objects():
            self._object(item)
        for table in (self._name, self._namespace, self._numbers, self._uids):
            table.settle()
        return map(self._object, objects())

    def _object(self, item: Json) -> Json:
        if _is_of_dra(item):
            return self._devices.rewritten(item)
        rewritten: Json = self._mapping("", item)
        source, name = kinds.source_of(item["apiVersion"], item["kind"]), item["metadata"]["name"]
        if source is kinds.BUDGET:
            rewritten["metadata"].pop("labels", None)
            if isinstance(budget := kinds.BUDGET.parse(item).value, Budget) and budget.is_operated:
                rewritten["metadata"]["labels"] = {MANAGED_BY: "operator"}
        elif source is kinds.NAMESPACE:
            rewritten["metadata"]["name"] = self._namespace(name)
        elif (source is kinds.PRIORITY_CLASS and name in self._classes) or (
            source is kinds.CSI_DRIVER and name in well_known.DRIVERS
        ):
            rewritten["metadata"]["name"] = name
        return rewritten

    def _value(self, field: str, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(field, value)
        if isinstance(value, list):
            return [self._value(field, each) for each in value]
        return self._mapping(field, value) if isinstance(value, dict) else value

    def text(self, field: str, text: str) -> str:
        """Return the stand-in for text that is the value of a field with this name."""
        if field in well_known.PLAIN_FIELDS or field == "capacity" or text in well_known.VALUES.get(field, ()):
            return text
        match field:
            case "namespace" | "namespaces":
                return self._namespace(text)
            case "uid" | "failed":
                return self._uids.stand_in(text)
            case "value" if _UID.fullmatch(text):  # of a hold's taint, or its toleration
                return self._uids.stand_in(text)
            case "key" | "topologyKey" | "matchLabelKeys" | "mismatchLabelKeys":
                return self._key(text)
            case "priorityClassName" if text in self._classes:
                return text
            case "schedulerName" if text in self._profiles:
                return text
            case "path" if folder := system_folder_of(text):
                return folder
            case "message":
                return next((each for each in well_known.MESSAGES if each in text), text and "not recorded")
            case "apiVersion" if well_known.API_VERSION.fullmatch(text):
                return text
        return self._name(text)

    def _mapping(self, field: str, mapping: Json) -> Json:
        if all(isinstance(value, str) for value in mapping.values()):
            if field in _LABEL_MAPS:
                return {self._key(key): self.label_value(key, value) for key, value in mapping.items()}
            if field in _QUANTITY_MAPS and "type" not in mapping:  # a LimitRange's entries are `limits` too
                return {self._resource(name): amount for name, amount in mapping.items()}
            if field == "annotations":
                return {key: self._annotation(key, value) for key, value in mapping.items()}
            if field == "disruptedPods":
                return {self._name(pod): time for pod, time in mapping.items()}
        rewritten = {key: self._value(key, value) for key, value in mapping.items()}
        if mapping.get("name") in well_known.NAMES_IN.get(field, ()):
            rewritten["name"] = mapping["name"]
        if field == "matchFields" and mapping["key"] == "metadata.name":
            rewritten["key"] = mapping["key"]
        elif "key" in mapping and "values" in mapping:
            if mapping.get("operator") in (Operator.GT, Operator.LT):
                self._compared_keys.add(mapping["key"])
            rewritten["values"] = [self.label_value(mapping["key"], value) for value in mapping["values"]]
        elif "scopeName" in mapping and "values" in mapping:
            rewritten["values"] = self._value("priorityClassName", mapping["values"])
        return rewritten

    def _key(self, key: str) -> str:
        prefix = next((each for each in CPU_LABELS if key.startswith(each)), "")
        return key if key in self._keys else prefix + self._name(key.removeprefix(prefix))

    def label_value(self, key: str, value: str) -> str:
        if key == NAMESPACE_NAME:
            return self._namespace(value)
        if key in self._open_keys or (key, value) in self._selected or (key, value) == RAY_HEAD:
            return value
        if (key in MARKING_LABELS or key == KUEUE_MANAGED) and _is_setting(value):
            return value
        return WORD.sub(lambda word: self._label_word(key, word[0]), value)

    def _label_word(self, key: str, word: str) -> str:
        """Return the stand-in for one word of a label's value: a number if Gt or Lt compares the key, else a name.

        A number is entered in both tables, because the term that compares its key may come later in the snapshot.
        """
        as_name = self._name(word)
        as_number = self._numbers.stand_in(word) if word.isascii() and word.isdigit() else as_name
        return as_number if key in self._compared_keys else as_name

    def _resource(self, entry: str) -> str:
        prefix = next((each for each in ("requests.", "limits.") if entry.startswith(each)), "")
        prefix += BY_CLASS_NAME if entry.startswith(prefix + BY_CLASS_NAME) else ""
        name = entry.removeprefix(prefix)
        return prefix + (name if well_known.RESOURCE.fullmatch(name) else self._name(name))

    def _annotation(self, key: str, value: str) -> str:
        if key == HOLD_ANNOTATION:
            return self._hold(value)
        if not key.endswith(_NAMING_ANNOTATIONS) and (_is_setting(value) or key in _COUNTS):
            return value
        return self.label_value(key, value) if key in GROUP_KEYS else self._name(value)

    def _hold(self, record: str) -> str:
        try:
            hold = read_hold(record)
        except Unreadable:
            return "unreadable"
        renamed = replace(
            hold,
            rescue=self._name(hold.rescue),
            pod_uid=self._uids.stand_in(hold.pod_uid),
            taint_key=self._key(hold.taint_key),
            nodes=tuple(map(self._name, hold.nodes)),
            victims=tuple(map(self._uids.stand_in, hold.victims)),
            room=self._room(hold.room) if hold.room else None,
            owner=hold.owner and self._name(hold.owner),
        )
        return write_hold(renamed)

    def _room(self, room: RoomOfChain) -> RoomOfChain:
        owners, makers = (tuple(map(self._uids.stand_in, uids)) for uids in (room.owners, room.makers))
        return RoomOfChain(self._name(room.rescue), self._uids.stand_in(room.pod_uid), owners, makers)


def _is_setting(value: str) -> bool:
    """True for a value that we give a meaning and that names nothing: a switch, a phase or a duration."""
    return bool(_SWITCH.fullmatch(value) or duration_of(value) or value in ("skip", "wait-completed"))


def _is_of_dra(item: Json) -> bool:
    return bool(item["apiVersion"] == kinds.DRA)
