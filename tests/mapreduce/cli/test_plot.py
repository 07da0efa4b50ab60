from xml.etree import ElementTree

import pytest

from mapreduce import mapreduce
from mapreduce.config import Items, MapReduce
from tests.support.programs import command, write


def run(engine):
    return mapreduce(MapReduce(Items("abc"), lambda k, v: [(v, 1)], lambda k, vs: 1, partitions=2), engine).id


def test_plot_draws_every_task_of_a_job_on_any_engine(engine, work):
    join = ["--join", engine] if engine.startswith("mr1-") else []
    command("plot", run(engine), "-o", "job.svg", *join)
    root = ElementTree.parse("job.svg").getroot()
    tooltips = "\n".join(title.text for title in root.findall(".//{*}g/{*}title"))
    assert "map" in tooltips and "reduce" in tooltips and "commit" in tooltips
    assert "--c0" in root.find("{*}style").text


@pytest.mark.parametrize(
    ("output", "cause"), [("job.png", "should end in .svg"), ("no/job.svg", "No such file")]
)
def test_a_file_that_cannot_be_the_plot_is_refused(work, output, cause):
    done = command("plot", run("inline"), "-o", output, check=False)
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr


def test_an_unknown_job_leaves_an_earlier_plot_alone(work):
    earlier = write("job.svg", "earlier")
    assert "There is no job nope" in command("plot", "nope", "-o", earlier, check=False).stderr
    assert earlier.read_text() == "earlier"
