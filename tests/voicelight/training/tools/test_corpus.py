import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from voicelight.cli import app
from voicelight.speech.markup import Call
from voicelight.training.tools import dialogue, labels
from voicelight.training.tools.dialogue import Assistant, Dialogue, Result, ToolSchema, User

PARCEL = {
    "name": "track",
    "description": "Find a parcel.",
    "parameters": {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
}
ASK, CALL = (
    User(text="Where is parcel 7?"),
    Assistant(speech="One moment.", call=Call("track", {"number": 7})),
)
RESULT, ANSWER = Result(value="Leeds"), Assistant(speech="It is in Leeds.")
CLINC = {
    "calculator": ["what is seventeen times 23", "please add 4 and 5"],
    "time": ["what time is it in tokyo", "tell me the time in paris"],
    "date": ["what is the date", "tell me the date"],
    "weather": ["what is the weather", "is it raining"],
    "greeting": ["hello there", "good morning"],
    "oos": ["how is glue made", "why is grass green"],
}


class Teacher(BaseHTTPRequestHandler):
    """Plays its part as a strong model would, and like many never speaks in the message that has a call."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        system, last = request["messages"][0]["content"], request["messages"][-1]["content"]
        message = {"role": "assistant", "content": self.server.speech}
        if "Write only the next sentence" in system:
            message["content"] = (
                "Hello." if "needs none" in last else "Parcels 7 8" if "two" in last else "Parcel 7"
            )
        elif "tools" in request:
            roles = [message["role"] for message in request["messages"]]
            turn = max(index for index, role in enumerate(roles) if role == "user")
            for number in request["messages"][turn]["content"].split()[1 + roles[turn:].count("tool") :][:1]:
                function = {"name": "track", "arguments": json.dumps({"number": int(number)})}
                message = {
                    "role": "assistant",
                    "tool_calls": [{"id": "a", "type": "function", "function": function}],
                }
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def teacher():
    with ThreadingHTTPServer(("127.0.0.1", 0), Teacher) as server:
        server.requests, server.speech, server.status = [], "Very well.", 200
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def write(teacher, tmp_path, monkeypatch):
    """Runs `voicelight train tool-corpus`, and gives the dialogues."""
    monkeypatch.chdir(tmp_path)
    tools = json.dumps([{"type": "function", "function": PARCEL}], indent=1)
    (tmp_path / "tools.json").write_text(tools, "utf-8-sig", newline="\r\n")

    def run(train, *options, test=0):
        url = f"http://127.0.0.1:{teacher.server_port}"
        arguments = (
            f"train tool-corpus corpus.jsonl --teacher m --teacher-url {url} --train {train} --test {test}"
        )
        result = CliRunner().invoke(app, [*arguments.split(), *(options or ["--tools", "tools.json"])])
        if result.exception:
            raise result.exception
        return list(dialogue.read(tmp_path / "corpus.jsonl"))

    return run


def test_a_teacher_writes_every_kind_over_the_users_schemas(write, teacher):
    dialogues = write(15)
    calls = {item.kind: sum(step.role == "tool" for step in item.steps) for item in dialogues}
    assert calls == {"plain": 0, "call": 1, "sequential": 2, "correction": 2, "mixed": 1}
    assert {item.provenance["teacher"] for item in dialogues} == {"m"}
    assert all(step.simulated for item in dialogues for step in item.steps if step.role == "tool")


def test_it_resumes_after_a_line_cut_short(write, teacher, tmp_path):
    first = write(4)
    path = tmp_path / "corpus.jsonl"
    path.write_bytes(path.read_bytes()[:-30])
    again = write(6)
    assert again[:3] == first[:3]
    assert sorted(item.id for item in again) == [f"train-{n}" for n in range(6)]
    teacher.requests.clear()
    assert write(6) == again
    assert not teacher.requests


def test_another_file_is_left_alone(write, tmp_path):
    (tmp_path / "corpus.jsonl").write_text("my notes")
    with pytest.raises(ValueError, match="line 1"):
        write(1)
    assert (tmp_path / "corpus.jsonl").read_text() == "my notes"


def test_a_teacher_that_fails_or_leaks_markup_is_an_error(write, teacher):
    teacher.speech = "**Sure**"
    with pytest.raises(ValueError, match="no dialogue passed"):
        write(1)
    teacher.status = 404
    with pytest.raises(OSError, match="the teacher at"):
        write(1)


def test_clinc_gets_real_results_and_tests_only_new_wording(write, tmp_path):
    rows = [
        {"text": t, "intent": i, "split": s}
        for i, ts in CLINC.items()
        for t, s in zip(ts, ("train", "test"), strict=True)
    ]
    rows.append({"text": "what is 2 times 9", "intent": "calculator", "split": "test"})
    (tmp_path / "clinc.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    dialogues = write(20, "--clinc", "clinc.jsonl.gz", test=20)
    assert len(dialogues) == 40
    assert not any("times 9" in item.steps[0].text for item in dialogues if item.split == "test")
    sums = [item.steps for item in dialogues if item.split == "train" and "times" in item.steps[0].text]
    sums = [steps for steps in sums if steps[1].call.name == "calculate"]
    assert sums
    for _, call, result, answer, *_ in sums:
        a, b = map(int, call.call.arguments["expression"].split(" * "))
        assert result == Result(value={"result": str(a * b)})
        assert answer.speech.startswith(f"That's {a * b}.")


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([ASK, CALL, ANSWER], "where the tool's is due"),
        ([ASK, ANSWER, RESULT], "where the user's is due"),
        ([ASK, CALL, RESULT], "ends where the assistant's"),
        ([ASK, Assistant(speech="", call=CALL.call), RESULT, ANSWER], "1 to 12 words"),
        ([ASK, Assistant(speech="word " * 13, call=CALL.call), RESULT, ANSWER], "1 to 12 words"),
        ([ASK, Assistant(speech="word " * 61)], "1 to 60 words"),
        ([ASK, Assistant(speech="Sure. <track>")], "markup"),
        ([ASK, Assistant(speech="Wait.", call=Call("track", {"number": "7"})), RESULT, ANSWER], "schema"),
        ([ASK, Assistant(speech="Wait.", call=Call("trace", {"number": 7})), RESULT, ANSWER], "schema"),
        ([ASK, *[CALL, RESULT] * 9, ANSWER], "more than 8 calls"),
    ],
)
def test_a_bad_dialogue_is_refused(steps, problem):
    with pytest.raises(ValueError, match=problem):
        Dialogue(
            id="a",
            split="train",
            kind="call",
            provenance={},
            instructions="",
            tools=[ToolSchema(**PARCEL)],
            steps=steps,
        )


@pytest.mark.parametrize(
    ("request_", "expression"),
    [
        ("what is seventeen times twenty-three", "17 * 23"),
        ("take two hundred and five from 1,000", "1000 - 205"),
        ("what is 15% of $80", "15 / 100 * 80"),
        ("what is a third of 3 plus 3", None),
        ("what is 80 divided buy 4", None),
    ],
)
def test_the_rules_label_a_sum_or_give_up(request_, expression):
    assert labels.expression(request_) == expression
