import av
import numpy as np
import pytest

from voicelight import audio

TONE = (0.3 * np.sin(np.arange(48_000) * 2 * np.pi * 440 / 48_000)).astype(np.float32)


def save(path, codec, rate=48_000, layout="mono", samples=TONE):
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = 48_000, 0
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout"),
    [
        ("a.wav", "pcm_s24le", 96_000, "stereo"),
        ("a.wav", "pcm_mulaw", 8_000, "mono"),
        ("a.wav", "pcm_u8", 11_025, "mono"),
        ("a.mp3", "libmp3lame", 44_100, "stereo"),
        ("a.m4a", "aac", 48_000, "mono"),
        ("a.webm", "libopus", 48_000, "mono"),
        ("a.flac", "flac", 22_050, "mono"),
    ],
)
def test_every_common_format_gives_the_same_sound_whatever_its_name(tmp_path, name, codec, rate, layout):
    samples = audio.read(save(tmp_path / name, codec, rate, layout).rename(tmp_path / "http: my call.WAV"))
    assert len(samples) == pytest.approx(16_000, abs=500)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440


def test_samples_that_are_not_numbers_are_silence(tmp_path):
    samples = np.array([0.5, np.nan, np.inf] * 100, np.float32)
    assert list(audio.read(save(tmp_path / "a.wav", "pcm_f32le", samples=samples), 48_000)[:3]) == [0.5, 0, 1]


@pytest.mark.parametrize("content", [b"", b"caller: hello\n", b"RIFF\0\0\0\0WAVE"])
def test_a_file_with_no_audio_is_named(tmp_path, content):
    (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(ValueError, match=r"a\.wav holds no audio"):
        audio.read(tmp_path / "a.wav")


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "LONGEST_FILE_S", 0.5)
    with pytest.raises(ValueError, match="longer than the limit"):
        audio.read(save(tmp_path / "a.flac", "flac"))


def test_resampling_does_not_depend_on_the_chunks():
    resampler = audio.Resampler()
    pieces = [resampler.push(piece, 48_000) for piece in np.array_split(TONE, 37)]
    assert np.allclose(np.concatenate([*pieces, resampler.flush()]), audio.resample(TONE, 48_000), atol=1e-6)
