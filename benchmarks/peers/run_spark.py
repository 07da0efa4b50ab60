import os
import sys

from pyspark import SparkConf, SparkContext

from benchmarks.peers import as_line, load, serve


def configuration() -> SparkConf:
    settings = [
        ("spark.ui.enabled", "false"),
        ("spark.ui.showConsoleProgress", "false"),
        ("spark.driver.host", "127.0.0.1"),
        ("spark.driver.bindAddress", "127.0.0.1"),
        ("spark.driver.memory", "2g"),
        ("spark.local.dir", os.environ["TMPDIR"]),
        ("spark.driver.extraJavaOptions", f"-Djava.io.tmpdir={os.environ['TMPDIR']}"),
    ]
    return SparkConf().setAll(settings)


if __name__ == "__main__":
    job, source, cores = sys.argv[1:]
    with SparkContext(f"local[{cores}]", job, conf=configuration()) as context:
        if writes_itself := getattr(load(job), "spark_into", None):
            serve(lambda output: writes_itself(context, source, output))
        else:
            serve(lambda output: load(job).spark(context, source).map(as_line).saveAsTextFile(output))
