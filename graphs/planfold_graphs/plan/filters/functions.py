"""JMESPath's functions, and one that it lacks."""

from typing import Any

from jmespath.functions import Functions, signature

from planfold_graphs.basics.values import digest, plain


class _Functions(Functions):
    @signature({"types": ["array"]})
    def _func_unique(self, items: list[Any]) -> list[Any]:
        return list({digest(plain(item)): item for item in items}.values())


FUNCTIONS = _Functions()
