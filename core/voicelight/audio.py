"""Audio as the core sees it: mono float32 in [-1, 1], at 16 kHz unless stated."""

from itertools import chain
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
SAMPLE_RATE = 16_000
LONGEST_FILE_S = 6 * 3600


def from_pcm(pcm: bytes, channels: int = 1) -> Samples:
    """Mix interleaved 16-bit PCM down to mono."""
    if channels < 1 or len(pcm) % (2 * channels):
        raise ValueError(f"{len(pcm)} bytes are not whole 16-bit samples in {channels} channel(s)")
    samples = np.frombuffer(pcm, np.int16).astype(np.float32) / np.float32(32768)
    return samples if channels == 1 else samples.reshape(-1, channels).mean(axis=1, dtype=np.float32)


def to_pcm(samples: Samples) -> bytes:
    return np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes()


class Resampler:
    """Converts a stream, holding back only a millisecond or two of it."""

    def __init__(self, to_rate: int = SAMPLE_RATE) -> None:
        self._to_rate = self._rate = to_rate
        self._resampler: av.AudioResampler | None = None

    def push(self, samples: Samples, rate: int) -> Samples:
        if rate != self._rate:
            tail, self._rate = self.flush(), rate
            return np.concatenate([tail, self.push(samples, rate)])
        if rate == self._to_rate or not len(samples):
            return samples
        self._resampler = self._resampler or av.AudioResampler("flt", "mono", self._to_rate)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32)[None], "flt", "mono")
        frame.sample_rate = rate
        return self._join(self._resampler.resample(frame))

    def flush(self) -> Samples:
        resampler, self._resampler = self._resampler, None
        return self._join(resampler.resample(None) if resampler else [])

    @staticmethod
    def _join(frames: list[av.AudioFrame]) -> Samples:
        return np.concatenate([np.zeros(0), *(frame.to_ndarray()[0] for frame in frames)], dtype=np.float32)


def resample(samples: Samples, rate: int, to_rate: int = SAMPLE_RATE) -> Samples:
    resampler = Resampler(to_rate)
    return np.concatenate([resampler.push(samples, rate), resampler.flush()])


def read_channels(path: Path | str, rate: int = SAMPLE_RATE) -> Samples:
    """Decode a file in any common format to [channels, samples]."""
    resampler = av.AudioResampler(format="fltp", rate=rate)
    parts = []
    # Opened here, so that FFmpeg never takes the name for an address.
    with Path(path).open("rb") as file:
        try:
            with av.open(file, "r") as container:
                seconds = (container.duration or 0) / av.time_base
                for frame in chain(container.decode(audio=0), [None]):
                    seconds = max(seconds, frame.time or 0) if frame else seconds
                    if seconds > LONGEST_FILE_S:
                        raise OverflowError
                    parts += [out.to_ndarray() for out in resampler.resample(frame)]
            return np.nan_to_num(np.concatenate(parts, axis=1, dtype=np.float32), False, 0, 1, -1)
        except OverflowError:
            raise ValueError(f"{path} is longer than the limit of {LONGEST_FILE_S // 3600} hours") from None
        except (av.FFmpegError, IndexError, ValueError) as error:
            done_s = sum(part.shape[1] for part in parts) / rate
            problem = f"is damaged after {done_s:.1f} s" if parts else "holds no audio that can be decoded"
            raise ValueError(f"{path} {problem}") from error


def read(path: Path | str, rate: int = SAMPLE_RATE) -> Samples:
    """Decode a file in any common format to mono."""
    return np.asarray(read_channels(path, rate).mean(axis=0), np.float32)
