"""The `voicelight` command."""

import io
import sys

import typer

from voicelight.cli import decide, eval_turns, tools, train_connector, train_turns, train_wording
from voicelight.cli.replay import replay
from voicelight.cli.serve import serve
from voicelight.cli.timeline import timeline

app = typer.Typer(help="Human turn-taking for voice agents.", no_args_is_help=True, add_completion=False)
train = typer.Typer(help="Make corpora and train models.", no_args_is_help=True)
evaluate = typer.Typer(help="Measure models on your own data.", no_args_is_help=True)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="eval")

app.command()(replay)
app.command()(timeline)
app.command()(decide.decide)
app.command()(serve)
for command in (
    train_turns.label_calls,
    train_turns.label_turns,
    train_turns.timelines,
    train_turns.teach,
    train_turns.encoder,
    train_turns.adapter,
    train_wording.wording,
    train_wording.onset,
    train_wording.fusion,
    train_connector.connector,
    tools.tool_corpus,
    tools.tool_lora,
):
    train.command()(command)
evaluate.command()(eval_turns.turns)
evaluate.command()(eval_turns.overlap)
evaluate.command("decisions")(decide.evaluate)
evaluate.command("tools")(tools.evaluate)


def run(command: typer.Typer) -> None:
    """Run a command line, with one line on stderr for an error that the user can put right."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a caller's words
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command()
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error.name} is not installed; the README lists the extra that each command needs")


def main() -> None:
    run(app)
