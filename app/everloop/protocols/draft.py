"""Hiding a model's retry from a client that cannot easily take text back."""

from collections.abc import Iterator

from everloop.domain.event import Channel
from everloop.protocols.pieces import Text, TextRetracted

# This marks the end of the retracted text in a protocol that cannot remove it.
RETRY_MARK = "\n\n[That reply was cut off.]\n\n"

_CHANNELS: tuple[Channel, ...] = ("reasoning", "text")


class Draft:
    """One round's text across attempts. Nothing is retracted as long as a new attempt repeats what the client has."""

    def __init__(self) -> None:
        self._attempt: dict[Channel, list[str]] = {channel: [] for channel in _CHANNELS}
        self._already_sent = dict.fromkeys(_CHANNELS, "")
        """The text that the client has from an earlier attempt, and that this attempt has not repeated yet."""
        self._was_reasoning = False

    def reset(self, was_reasoning: bool = False) -> None:
        """Begin a new attempt, or the same one again if its text `was_reasoning` in part."""
        self._was_reasoning = was_reasoning and not any(self._already_sent.values())
        for channel, chunks in self._attempt.items():
            self._already_sent[channel] = "".join(chunks) + self._already_sent[channel]
            chunks.clear()

    def add(self, channel: Channel, text: str) -> Iterator[Text | TextRetracted]:
        """Take a delta, and yield what the client needs.

        That is nothing if the client has this text, or the new text, or else a retraction and this attempt's whole
        text.
        """
        self._attempt[channel].append(text)
        sent = self._already_sent[channel]
        overlap = min(len(sent), len(text))
        if sent[:overlap] == text[:overlap]:
            self._already_sent[channel], text = sent[overlap:], text[overlap:]
        if text and any(self._already_sent.values()):
            yield from self.settle()
        elif text:
            yield Text(channel, text)

    def settle(self) -> Iterator[Text | TextRetracted]:
        """Leave the client with exactly this attempt's text, retracting any that an earlier attempt sent."""
        if any(self._already_sent.values()):
            self._already_sent = dict.fromkeys(_CHANNELS, "")
            yield TextRetracted(self._was_reasoning)
            yield from (Text(channel, "".join(chunks)) for channel, chunks in self._attempt.items() if chunks)
