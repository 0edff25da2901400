"""The text rule, which turns a send's events into the text to show."""

from everloop_client.types import Event


class Draft:
    """The text and reasoning of the reply that is being written, or else of the last one that was stored."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self.is_stored = False
        """Whether the reply has been stored. The next delta then begins a new one."""

    @property
    def text(self) -> str:
        return _joined(self._text)

    @property
    def reasoning(self) -> str:
        return _joined(self._reasoning)

    def apply(self, event: Event) -> None:
        """Take the next event. Events that carry no reply are ignored."""
        if event["type"] == "text.delta" or event["type"] == "reasoning.delta":
            if self.is_stored:
                self._replace("", "", is_stored=False)
            (self._text if event["type"] == "text.delta" else self._reasoning).append(event["text"])
        elif event["type"] == "draft.reset" and not self.is_stored:
            self._replace("", "", is_stored=False)
        elif event["type"] == "message.created" and event["message"]["role"] == "assistant":
            self._replace(event["message"]["text"], event["message"]["reasoning"] or "", is_stored=True)

    def _replace(self, text: str, reasoning: str, is_stored: bool) -> None:
        self._text, self._reasoning, self.is_stored = [text], [reasoning], is_stored


def _joined(pieces: list[str]) -> str:
    """Join the pieces only when they are read, so that a reply which nobody watches is not copied for each delta."""
    pieces[:] = ["".join(pieces)]
    return pieces[0]
