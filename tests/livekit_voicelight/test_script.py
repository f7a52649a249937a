import pytest

from livekit_voicelight.script import Script


@pytest.mark.parametrize(
    ("written", "heard", "stored"),
    [
        ("Your **new** total 😀 is here.", "Your|new|total|is", "Your **new** total 😀 is"),
        (
            "See [our site](https://a.example/site) for more.",
            "See|our|site",
            "See [our site](https://a.example/site)",
        ),
        ("It costs $25 today.", "It|costs|twenty|five", "It costs"),
        ("It costs $25 today only.", "It|costs|twenty|five|dollars|today", "It costs $25 today"),
        ("A well-known name.", "A|well", "A"),
        ("A well-known name.", "A|well|known", "A well-known"),
        ("Hi there", "H|i|t", "Hi"),
        ("你好，世界。", "你好", "你好，"),
        ("", "Hello", ""),
    ],
)
def test_history_is_the_written_text_up_to_the_last_whole_word(written, heard, stored):
    script = Script()
    script.text = written
    for piece in heard.split("|"):
        script.advance(piece)
    assert script.spoken == stored
