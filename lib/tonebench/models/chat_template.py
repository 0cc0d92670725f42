"""How a model's own chat template writes a clip, and the tokens of an assistant's answer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jinja2 import TemplateError

from tonebench.errors import InputError
from tonebench.models.chat import END_THINK, THINK
from tonebench.wording import first_line

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, ProcessorMixin

_QUESTION = "Which is it?"
_ANSWER = "FINAL_LABEL: this"


def chat_with_audio(path: str, text: str) -> list[dict[str, object]]:
    """Return a chat of one turn, in which the user sends a clip and then a text."""
    content = [{"type": "audio", "path": path}, {"type": "text", "text": text}]
    return [{"role": "user", "content": content}]


def writes_audio(processor: ProcessorMixin) -> bool:
    """Tell whether a processor's template writes a mark for a clip. Some take only plain text."""
    if not processor.chat_template:
        return False
    with_audio = chat_with_audio("clip.wav", _QUESTION)
    without = [{"role": "user", "content": [{"type": "text", "text": _QUESTION}]}]
    try:
        first, second = processor.apply_chat_template([with_audio, without], tokenize=False)
    except (TemplateError, TypeError):
        return False
    return first != second and "clip.wav" not in first


class AnswerFormat:
    """What a chat template puts around an answer.

    The token that ends a turn need not be the tokenizer's end of text, and some templates open an
    answer with marks that the prompt lacks. Both are read from a short chat that is written out.

    Args:
        processor: A tokenizer, or a processor that holds one. It must have a chat template.
        model: The model's name, for an error.
    """

    def __init__(self, processor: ProcessorMixin | PreTrainedTokenizerBase, model: str) -> None:
        self._processor = processor
        self._tokenizer = getattr(processor, "tokenizer", processor)
        try:
            self._prompt = self._write([_QUESTION])
            finished = self._write([_QUESTION, _ANSWER])
            continued = self._write([_QUESTION, _ANSWER, _QUESTION])
        except (TemplateError, TypeError) as error:
            raise InputError(
                f"The chat template of {model} cannot write a chat: {first_line(error)}."
            ) from error

        before, _, after = finished.partition(_ANSWER)
        self._opening = before[len(self._prompt) :] if before.startswith(self._prompt) else ""
        if (self._prompt + self._opening).rstrip().endswith(THINK):  # or the label is a thought
            self._opening += f"\n{END_THINK}\n\n" if self._prompt.endswith("\n") else END_THINK
        # Where nothing closes a turn, the model ends it with the mark that opens the user's next.
        after = after if after.strip() else continued.partition(_ANSWER)[2].partition(_QUESTION)[0]
        self._closing = self._up_to_first_mark(after) or self._tokenizer.eos_token
        if not self._closing:
            raise InputError(f"{model} has no token that ends an answer.")

    def encode(self, answer: str) -> list[int]:
        """Return the tokens that follow the prompt, up to the one that ends the answer."""
        has_own_reasoning = THINK in answer or END_THINK in answer
        opening = "" if has_own_reasoning else self._opening
        text = opening + answer + self._closing
        prompt = self._tokens(self._prompt)
        # After the prompt, since at the start of a text some tokenizers add a space.
        whole = self._tokens(self._prompt + text)
        return whole[len(prompt) :] if whole[: len(prompt)] == prompt else self._tokens(text)

    @property
    def opens_reasoning(self) -> bool:
        """Whether the prompt ends in the mark that opens reasoning, so that a reply lacks it."""
        return self._prompt.rstrip().endswith(THINK)

    @property
    def end_token(self) -> int:
        """The token that ends an answer."""
        return self.encode(_ANSWER)[-1]

    @property
    def is_plain(self) -> bool:
        """Whether an answer is only its own tokens, and then the end of text."""
        return self.encode(_ANSWER) == [*self._tokens(_ANSWER), self._tokenizer.eos_token_id]

    def _write(self, texts: list[str]) -> str:
        """Write out turns, the user's first. If the last is the user's too, prompt a reply."""
        takes_parts = self._processor is not self._tokenizer
        chat = []
        for position, text in enumerate(texts):
            role = "assistant" if position % 2 else "user"
            content = [{"type": "text", "text": text}] if takes_parts else text
            chat.append({"role": role, "content": content})
        [written] = self._processor.apply_chat_template(
            [chat], add_generation_prompt=chat[-1]["role"] == "user", tokenize=False
        )
        return written

    def _up_to_first_mark(self, text: str) -> str:
        """Return the text to the end of its first added token, or "" if it has none."""
        added = self._tokenizer.added_tokens_decoder
        for token in self._tokens(text):
            mark = added[token].content if token in added else ""
            if mark.strip():
                return text.partition(mark)[0] + mark
        return ""

    def _tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False)
