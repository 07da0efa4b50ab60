import re


def test_a_daemon_logs_news_as_info_and_trouble_as_a_warning(cluster):
    cluster.up(workers=1)
    cluster.workers[0].kill()
    cluster.master.until_logged("was lost")
    assert re.search(r" INFO master \w+  leading as master", cluster.master.log())
    assert re.search(r" WARNING master \w+  worker \w+ was lost", cluster.master.log())
