"""The `voicelight` command."""

import sys

import typer

from voicelight.cli.replay import replay

app = typer.Typer(help="Human turn-taking for voice agents.", no_args_is_help=True, add_completion=False)
app.command()(replay)


@app.callback()
def _group() -> None:
    pass


def run(command: typer.Typer) -> None:
    """Run a command line, with one line on stderr for an error that the user can put right."""
    try:
        command()
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error.name} is not installed; the README lists the extra that each command needs")


def main() -> None:
    run(app)
