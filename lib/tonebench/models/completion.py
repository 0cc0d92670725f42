"""Reading the body of an endpoint's HTTP 200, which need not hold an answer."""

import json
import re

from tonebench.models.chat import OUT_OF_TOKENS, Reply
from tonebench.wording import well_formed

# Servers share only a few of their values of `finish_reason`.
_BROKE_OFF = re.compile(r"error|fail|abort|cancel|time_?out|insufficient")
_FILTERED = re.compile(r"filter|refus|safety|sensitive|prohibited|blocklist|recitation|guardrail")
_CUT_OFF = re.compile(r"length|max_tokens")


class ServerFault(Exception):
    """The server did not finish a reply, and may if it is asked again.

    `status` is the HTTP status that the body names, or else 200.
    """

    def __init__(self, cause: str, status: int = 200) -> None:
        super().__init__(cause)
        self.status = status


class EmptyReply(Exception):
    """The reply has no text. That may be the server's fault, or all that the model will say."""


class Withheld(Exception):
    """A filter or the model refused this request for its content, which says nothing of others."""


def read_completion(body: bytes) -> Reply:
    """Return the answer in a chat completion, or a failure that asking again would not mend.

    >>> read_completion(b'{"choices": [{"message": {"content": "sad"}}]}').text
    'sad'
    """
    try:
        completion = json.loads(body)
        _raise_reported_error(completion)
        choice = completion["choices"][0]
        _raise_reported_error(choice)
        ending = str(choice.get("finish_reason")).casefold()
        message = choice.get("message") or {}
        speech = message.get("audio") or {}  # a model that was asked to speak has no content
        text = message.get("content") or speech.get("transcript") or ""
        refusal = message.get("refusal")
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"an answer that is no chat completion ({type(error).__name__})"
        raise ServerFault(cause) from error

    if _BROKE_OFF.search(ending):
        raise ServerFault(f"a reply that broke off ({ending})")
    if _FILTERED.search(ending):
        raise Withheld(f"a reply that the server withheld ({ending})")
    if refusal:
        raise Withheld(f"a refusal ({refusal})")
    if not isinstance(text, str):
        return Reply(failure="content that is not text")
    reply = Reply(well_formed(text), cut_off=bool(_CUT_OFF.search(ending)))
    if reply.cut_off and not reply.answer.strip():  # as when a model spends them all on reasoning
        return OUT_OF_TOKENS
    if text.strip():
        return reply
    raise EmptyReply


def _raise_reported_error(part: dict[str, object]) -> None:
    """Raise the error in a body or a choice. A gateway puts it there once it has sent HTTP 200."""
    error = part.get("error")
    if not error:
        return
    code = str(error.get("code")) if isinstance(error, dict) else ""
    status = int(code) if re.fullmatch(r"[45]\d\d", code) else 200
    raise ServerFault(json.dumps(error, ensure_ascii=False), status)
