"""Mel filters, for the models that listen."""

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples


def mel_filters(bands: int, window: int) -> Samples:
    """Slaney's triangles of unit area up to 8 kHz, as [frequencies, bands]."""
    # The scale is linear up to 1 kHz, which is 15 mel, and then grows 6.4-fold every 27 mel.
    mels = np.linspace(0, 15 + 27 * np.log(SAMPLE_RATE / 2000) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(window, 1 / SAMPLE_RATE)
    triangles = [
        np.interp(hertz, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(bands)
    ]
    return np.stack(triangles, axis=1, dtype=np.float32)


def hann(window: int) -> Samples:
    return np.hanning(window + 1)[:-1].astype(np.float32)
