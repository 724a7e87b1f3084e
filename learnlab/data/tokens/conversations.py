"""A list of turns as one document: in plain text, or through a tokenizer's chat template."""

import datetime
import functools
import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

from learnlab.errors import Refusal

FIELDS = ("messages", "conversations")  # under which records hold their turns
_KEYS = {"from": "role", "value": "content"}  # ShareGPT's names, and those that templates know
_ROLES = {"human": "user", "gpt": "assistant"}
_TODAY = datetime.date(2024, 7, 26)  # as in Llama 3's template. The real date would change the data daily.


class Conversation(str):
    """Its text is a line `role: content` for each turn. The splits and bits per byte count that text."""

    turns: list[dict[str, Any]]
    tools: list[Any] | None
    where: str  # its file and line, for messages

    @classmethod
    def of(cls, turns: list[Any], tools: Any, where: str, cleaned: Callable[[str], str]) -> "Conversation":
        turns = [_standard(turn, where, cleaned) for turn in turns]
        calls = [json.dumps(turn["tool_calls"]) if turn.get("tool_calls") else "" for turn in turns]
        made = cls("\n".join(f"{t['role']}: {t['content']}{c}" for t, c in zip(turns, calls, strict=True)))
        made.turns, made.tools, made.where = turns, tools if isinstance(tools, list) else None, where
        return made

    def rendered(self, template: str, special_tokens: dict[str, str]) -> str:
        """The text that `transformers` would train on. The template runs in Jinja's sandbox."""
        try:
            given = {"messages": self.turns, "tools": self.tools, "add_generation_prompt": False}
            text = _compiled(template).render(special_tokens | given)
        except Exception as error:  # a template is a program, and may raise anything
            raise Refusal(f"{self.where} does not suit the tokenizer's chat template: {error}") from error
        for turn in self.turns:  # by its end, since templates drop the reasoning that begins a turn
            if (words := re.findall(r"\w+", turn["content"][-64:])) and words[-1] not in text:
                raise Refusal(
                    f"{self.where} has a turn of {turn['role']!r}, which the tokenizer's chat template "
                    "leaves out. Give it a role that the template knows."
                )
        return text


def _standard(turn: Any, where: str, cleaned: Callable[[str], str]) -> dict[str, Any]:
    """With `role`, and `content` as text."""
    given = turn if isinstance(turn, dict) else {}
    own: dict[Any, Any] = {_KEYS.get(key, key): value for key, value in given.items() if value is not None}
    role, content = own.get("role"), own.get("content", "" if own.get("tool_calls") else None)
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, dict) else part for part in content]
        content = "".join(map(str, parts)) if all(isinstance(part, str) for part in parts) else None
    if not (isinstance(role, str) and isinstance(content, str)):
        raise Refusal(
            f"{where} has a value of type list that is no conversation. Each turn needs text in `role` and "
            "`content`, or in `from` and `value`."
        )
    return own | {"role": _ROLES.get(role, role), "content": cleaned(content)}


@functools.lru_cache(maxsize=4)
def _compiled(template: str) -> Any:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    jinja.globals.update(raise_exception=refuse, strftime_now=_TODAY.strftime)
    # The tag `generation` only marks the assistant's text. `with` is a block that does nothing else.
    return jinja.from_string(re.sub(r"(\{%[-+]?\s*(?:end)?)generation\b", r"\1with", template))
