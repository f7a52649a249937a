"""Finds the words that a TTS spoke in the text as the LLM wrote it, with its Markdown and emoji."""

from voicelight.control import words

LOOK_AHEAD = 4  # written words, so that one which the TTS spelled out or skipped loses no more


class Script:
    def __init__(self) -> None:
        self.text = ""
        self._word = 0  # the first written word that has not been spoken whole
        self._letter = 0  # and how many of its letters have

    @property
    def spoken(self) -> str:
        return "".join(words.split(self.text)[: self._word])

    def advance(self, heard: str) -> None:
        """Move past the next words, or part of a word, that the caller has heard."""
        written = [_letters(word) for word in words.split(self.text)[self._word :]]
        for letters in filter(None, map(_letters, words.split(heard))):
            for skipped in range(min(LOOK_AHEAD, len(written))):
                start = 0 if skipped else self._letter
                if not "".join(written[skipped : skipped + len(letters)]).startswith(letters, start):
                    continue
                whole, self._letter = skipped, start + len(letters)
                while self._letter and self._letter >= len(written[whole]):
                    self._letter -= len(written[whole])
                    whole += 1
                self._word += whole
                del written[:whole]
                break


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.partition("](")[0].casefold()))
