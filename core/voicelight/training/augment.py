"""What rooms, microphones and lines do to a voice. Nothing here moves a sound in time."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from numpy.random import Generator

from voicelight.audio import SAMPLE_RATE, Samples, read, resample
from voicelight.evidence.voice.onset import HOP

PACKET = SAMPLE_RATE // 50
OPUS_DELAY = 104  # Samples at 16 kHz.


def levels_db(samples: Samples) -> Samples:
    return np.asarray(
        10 * np.log10(samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1) + 1e-10)
    )


def at_level(samples: Samples, level_db: float) -> Samples:
    """Scale so that the loud hops, the top tenth of those within 25 dB of the peak, are at this dBFS."""
    levels = levels_db(samples)
    loud = np.percentile(levels[levels > levels.max() - 25], 90)
    return samples * np.float32(10 ** ((level_db - loud) / 20))


def telephone(samples: Samples) -> Samples:
    """Through 8 kHz mu-law and back."""
    narrow = resample(samples, SAMPLE_RATE, 8000).clip(-1, 1)
    codes = np.rint(127 * np.log1p(255 * np.abs(narrow)) / np.log(256))
    narrow = np.sign(narrow) * np.expm1(codes / 127 * np.log(256)) / 255
    return np.resize(resample(narrow, 8000), len(samples))


def opus(samples: Samples, bit_rate: int) -> Samples:
    """Through the codec of WebRTC and back."""
    encoder, decoder = av.AudioCodecContext.create("libopus", "w"), av.AudioCodecContext.create("opus", "r")
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.format, encoder.bit_rate = SAMPLE_RATE, "flt", bit_rate
    encoder.layout = decoder.layout = "mono"
    encoder.options = {"application": "voip", "compression_level": "0"}
    frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, PACKET)).astype(np.float32)[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoded = np.concatenate([part.to_ndarray()[0] for packet in packets for part in decoder.decode(packet)])
    return resample(decoded, 48_000)[OPUS_DELAY:][: len(samples)]


def lose_packets(samples: Samples, rate: float, rng: Generator) -> Samples:
    lost = rng.random(len(samples) // PACKET + 1) < rate
    return samples * np.repeat(~lost, PACKET)[: len(samples)]


def hiss(size: int, rng: Generator) -> Samples:
    """Noise from white to brownish."""
    slope = np.arange(1, size // 2 + 2, dtype=np.float32) ** -rng.uniform(0, 0.8)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(size, np.float32)) * slope, size).astype(np.float32)


def room_noise(samples: Samples, size: int, rng: Generator) -> Samples:
    """Noise with the level and spectrum of a clip's own quietest moments."""
    window = 512
    frames = np.resize(samples, (max(len(samples) // window, 1), window))
    power = frames.var(axis=1)
    quiet = frames[power <= np.quantile(power, 0.15)]
    spectrum = np.square(np.abs(np.fft.rfft(quiet * np.hanning(window)))).mean(axis=0) ** 0.5
    padded = 1 << size.bit_length()
    shape = np.interp(np.fft.rfftfreq(padded), np.fft.rfftfreq(window), spectrum).astype(np.float32)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(padded, np.float32)) * shape)
    return np.asarray(noise[:size] * (quiet.std() / max(noise.std(), 1e-9)), np.float32)


def with_room_noise(samples: Samples, before_s: float, after_s: float) -> Samples:
    """Extended with the same noise every time."""
    before, size = round(before_s * SAMPLE_RATE), round((before_s + after_s) * SAMPLE_RATE)
    noise = room_noise(samples, size, np.random.default_rng(0))
    return np.concatenate([noise[:before], samples, noise[before:]], dtype=np.float32)


def at_speed(samples: Samples, speed: float) -> Samples:
    """Faster and higher, or slower and lower: the one exception to keeping time."""
    return resample(np.pad(samples, (0, HOP)), int(round(SAMPLE_RATE * speed, -2)))


def colour(sound: Samples, rooms: list[Samples], rng: Generator) -> Samples:
    """Another microphone's tone, and sometimes another room."""
    size = 1 << (len(sound) + SAMPLE_RATE // 4).bit_length()
    tone_db = np.interp(np.sqrt(np.linspace(0, 1, size // 2 + 1)), np.linspace(0, 1, 8), rng.normal(0, 4, 8))
    response = (10 ** (tone_db / 20)).astype(np.complex64)
    if rooms and rng.random() < 0.25:
        room = rooms[rng.integers(len(rooms))]
        response *= 1 + np.fft.rfft(room / np.linalg.norm(room), size) * rng.uniform(0.1, 0.6)
    return np.fft.irfft(np.fft.rfft(sound, size) * response)[: len(sound)].astype(np.float32)


def read_rooms(folder: Path) -> list[Samples]:
    return [read(path)[: SAMPLE_RATE // 4] for path in sorted(folder.glob("*.flac"))]


@dataclass
class Channel:
    """Draws a new way from mouth to agent for each clip, so that none tells which corpus it is from."""

    noises: list[Samples]
    rooms: list[Samples]

    def __call__(self, samples: Samples, rng: Generator) -> Samples:
        size, level_db = len(samples), rng.uniform(-38, -12)
        audio = at_level(colour(samples, self.rooms, rng), level_db)
        if self.noises and rng.random() < 0.25:
            noise = self.noises[rng.integers(len(self.noises))]
            noise = np.resize(noise[rng.integers(len(noise) // 2 + 1) :], size)
            audio += at_level(noise, level_db - rng.uniform(15, 40))
        if rng.random() < 0.5:
            audio += at_level(np.resize(hiss(1 << 16, rng), size), level_db - rng.uniform(20, 55))
        if rng.random() < 0.25:
            audio = suppress_noise(audio, level_db - rng.uniform(22, 40))
        line = rng.random()
        if line < 0.3:
            audio = telephone(audio)
        elif line < 0.4:
            audio = opus(audio, int(rng.integers(10_000, 24_000)))
        if rng.random() < 0.1:
            audio = lose_packets(audio, rng.uniform(0, 0.04), rng)
        return audio.clip(-1, 1)


def suppress_noise(samples: Samples, threshold_db: float) -> Samples:
    """Turn down all that is under a level, as phones and browsers do, often to digital silence."""
    levels = levels_db(samples)
    held = np.maximum(levels, np.maximum(np.roll(levels, 1) - 3, np.roll(levels, 2) - 6))
    gain = 10 ** (np.minimum(held - threshold_db, 0) * 3 / 20)
    by_sample = np.interp(np.arange(len(samples)) / HOP - 0.5, np.arange(len(gain)), gain)
    return np.asarray(samples * by_sample, np.float32)
