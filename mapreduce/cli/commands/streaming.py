"""The command `mapreduce streaming`, which runs a job that was written for Hadoop Streaming."""

import click

from mapreduce import mapreduce


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="")
@click.pass_context
def streaming(context: click.Context, options: tuple[str, ...]) -> None:
    """Run a Hadoop Streaming job, with Hadoop's own options.

    \b
    -input PATH         a file, folder, pattern or URL; repeats
    -output FOLDER
    -mapper COMMAND     by default, lines pass as they are
    -combiner COMMAND
    -reducer COMMAND    or NONE, or aggregate
    -numReduceTasks N   1 by default; with 0, the mappers write the output
    -file PATH          put in each command's working folder; repeats
    -files A,B#NAME     the same for several, each perhaps under another name
    -archives A#NAME    unpacked there
    -cmdenv NAME=VALUE  a variable for the commands; repeats
    -D NAME=VALUE       a job property, by its old or new name; repeats
    -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner

    An option that would change the result and is not supported is refused.
    """
    from mapreduce.compat.streaming.job import StreamingJob

    if options[:1] in (("-h",), ("-help",), ("--help",), ("-info",)):
        click.echo(context.get_help())
    else:
        mapreduce(StreamingJob(options))
