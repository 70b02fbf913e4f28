"""Writes YAML that `read_yaml`, and any other reader, takes for the same data."""

import re
from typing import Any

import yaml

# Text that YAML 1.2 reads as a number, though PyYAML would leave it unquoted.
_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")
# YAML 1.1 takes these for line ends.
_BREAKS = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    needs_quotes = _BREAKS.search(text) or _NUMBER.fullmatch(text)
    style = '"' if needs_quotes else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def write_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
