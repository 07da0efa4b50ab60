"""The command `mapreduce mrjob`."""

import re
import traceback

import click

from mapreduce import mapreduce
from mapreduce.errors import SKIP_HINT, JobCancelled, JobFailed


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def mrjob(script: str, arguments: tuple[str, ...]) -> None:
    """Run an mrjob script as it is. For its options, put --help after the script."""
    from mapreduce.compat.mrjob.script import run_script

    try:
        run_script(script, arguments, mapreduce)
    except (JobCancelled, BrokenPipeError):
        raise
    except JobFailed as error:
        # The advice in our messages is for our own API, which a script cannot follow.
        message = re.sub(rf"\s{re.escape(SKIP_HINT)}", "", str(error))
        raise JobFailed(message.replace("in setup()", "in mapper_init() or reducer_init()")) from None
    except Exception as error:
        raise JobFailed(_explain(error)) from None


def _explain(error: Exception) -> str:
    """Return the message for an error that the script has raised outside its tasks, with its frames alone."""
    from mapreduce.compat.mrjob.imports import MODULES
    from mapreduce.tasks.calling.errors import user_frames

    frames = [frame for frame in user_frames(error) if "runpy" not in frame.filename]
    lines = [*traceback.StackSummary.from_list(frames).format(), *traceback.format_exception_only(error)]
    if isinstance(error, ImportError) and "mrjob" in (error.name or ""):
        lines.append(f"Of mrjob, there are only these modules here: {', '.join(MODULES)}.")
    return "".join(["The script failed\n", *lines]).rstrip()
