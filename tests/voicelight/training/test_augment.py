import numpy as np
import pytest

from voicelight.audio import SAMPLE_RATE
from voicelight.training import augment

T = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
BURST = (0.3 * np.sin(2 * np.pi * 440 * T) * ((T > 0.8) & (T < 1.2))).astype(np.float32)


def centre_s(samples):
    power = samples**2 * (np.abs(samples) > 0.3 * np.abs(samples).max())
    return power @ T / power.sum()


def test_a_channel_changes_the_sound_but_not_its_time():
    rng = np.random.default_rng(0)
    channel = augment.Channel([augment.hiss(5000, rng)], [np.array([1, 0, 0.3], np.float32)])
    for _ in range(40):
        heard = channel(BURST, rng)
        assert heard.shape == BURST.shape and heard.dtype == np.float32
        assert centre_s(heard) == pytest.approx(1, abs=0.03)
        assert not np.allclose(heard, BURST, atol=1e-3)


def test_opus_keeps_time():
    assert centre_s(augment.opus(BURST, 16_000)) == pytest.approx(1, abs=0.01)


def test_the_telephone_passes_only_its_band():
    high = np.sin(2 * np.pi * 6000 * T, dtype=np.float32) * 0.3
    assert augment.telephone(high).std() < 0.01 * high.std()
    assert augment.telephone(BURST).std() == pytest.approx(BURST.std(), rel=0.05)


def test_room_noise_is_like_the_quiet_parts():
    hum = 0.002 * np.sin(2 * np.pi * 1500 * T, dtype=np.float32)
    noise = augment.room_noise(BURST + hum, SAMPLE_RATE, np.random.default_rng(0))
    assert noise.std() == pytest.approx(hum.std(), rel=0.2)
    assert np.abs(np.fft.rfft(noise)).argmax() == pytest.approx(1500, abs=50)
