"""Draws each node as a bar of its CPU, with a stretch for each pod."""

from fractions import Fraction

from rescheduler.core.model.quantity import parse_quantity
from simulations.control_plane import ControlPlane
from simulations.objects import Json

_COLUMNS_PER_CPU = 8


def picture(plane: ControlPlane) -> str:
    pods, lines = sorted(plane.pods(), key=app_of), []
    for node in plane.items("Node"):
        name = node["metadata"]["name"]
        residents = (pod for pod in pods if pod["spec"].get("nodeName") == name)
        bar = "".join(f"[{app_of(pod).center(_columns(_cpu_of(pod)) - 2)}]" for pod in residents)
        lines.append(f"{name} {bar.ljust(_columns(parse_quantity(node['status']['allocatable']['cpu'])), '.')}")
    return "\n".join(lines)


def app_of(pod: Json) -> str:
    return str(pod["metadata"]["labels"]["app"])


def _cpu_of(pod: Json) -> Fraction:
    return parse_quantity(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])


def _columns(cpu: Fraction) -> int:
    return round(cpu * _COLUMNS_PER_CPU)
