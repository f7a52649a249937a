"""The frames with which a client or carrier confirms what it has played."""

from dataclasses import dataclass

from pipecat.frames.frames import OutputTransportMessageFrame, SystemFrame

MARK_MESSAGE = "voicelight-mark"
ACK_MESSAGE = "voicelight-played"


@dataclass
class PlaybackMarkFrame(OutputTransportMessageFrame):
    """Sent in order with the audio, as an RTVI server message, to a listener that has asked for marks."""

    mark: int

    @classmethod
    def of(cls, mark: int) -> "PlaybackMarkFrame":
        data = {"type": MARK_MESSAGE, "mark": mark}
        return cls({"label": "rtvi-ai", "type": "server-message", "data": data}, mark)


@dataclass
class PlaybackAckFrame(SystemFrame):
    """The listener has played the audio before `mark`. Mark 0 asks for marks."""

    mark: int
