"""Ansible filters that escape and format values for config files."""

import ipaddress
import json
import re
from collections.abc import Callable, Mapping, Sequence


def _format_toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(_format_toml_pairs(value))}}}"
    if isinstance(value, str | int | float):
        # JSON's strings, numbers and booleans are TOML's too, except that TOML also escapes DEL.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, Sequence):
        return f"[{', '.join(map(_format_toml_value, value))}]"
    raise ValueError(f"TOML cannot hold {value!r}; leave the setting out, or put it in quotes")


def _format_toml_pairs(table: Mapping[str, object]) -> list[str]:
    return [f"{_format_toml_value(key)} = {_format_toml_value(value)}" for key, value in table.items()]


def format_toml(table: Mapping[str, object]) -> str:
    return "".join(f"{pair}\n" for pair in _format_toml_pairs(table))


def format_environment(variables: Mapping[str, object]) -> str:
    """For systemd's EnvironmentFile, which expands nothing, and inside double quotes reads escapes as a shell does."""
    escaped = {name: re.sub(r'["\\`$]', r"\\\g<0>", str(value)) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def format_endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def get_private_address(host: Mapping[str, str]) -> str:
    """The address at which the balancer, the sinks and the database reach the host with these variables."""
    return host.get("facewire_private_address") or host.get("ansible_host") or host["inventory_hostname"]


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {
            "facewire_toml": format_toml,
            "facewire_environment": format_environment,
            "facewire_endpoint": format_endpoint,
            "facewire_is_ip": is_ip,
            "facewire_private_address": get_private_address,
        }
