import textwrap

import pytest

from mapreduce import Items, MapReduce, mapreduce
from tests.support.programs import write

pytestmark = pytest.mark.usefixtures("work")


def test_a_result_shows_as_a_short_table_whose_text_stays_text():
    page = mapreduce(MapReduce(Items(["<script>\ud800", *range(20)])), "inline")._repr_html_()
    assert "<code>&#x27;&lt;script&gt;\\ud800&#x27;</code>" in page
    assert page.count("<tr>") == 12
    assert "and 11 more" in page
    page = mapreduce(MapReduce(Items("a"), output_folder="<i>"), "inline")._repr_html_()
    assert "&lt;i&gt;/part-00000" in page


@pytest.mark.peers
def test_in_a_kernel_a_job_is_one_display_and_its_error_and_debugger_are_readable(tmp_path, monkeypatch):
    jupyter = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    write("in.txt", "1\n2\n<b>\n")
    kernel, client = jupyter.start_new_kernel()

    def run(cell, *typed):
        messages, answers = [], iter(typed)
        client.execute_interactive(
            textwrap.dedent(cell),
            allow_stdin=bool(typed),
            output_hook=messages.append,
            stdin_hook=lambda _: client.input(next(answers)),
            timeout=60,
        )
        assert not [m for m in messages if m["content"].get("name") == "stderr"]
        return lambda kind: [m["content"] for m in messages if m["msg_type"] == kind]

    def printed(shown):
        return "".join(stream["text"] for stream in shown("stream"))

    try:
        shown = run("""
            from mapreduce import MapReduce, mapreduce, submit

            def loud(number, line):
                print("at", number)
                yield line, number

            def numbers(_, line):
                yield int(line), 1

            mapreduce(MapReduce("in.txt", loud, name="<i>"))
        """)
        (display,), updates = shown("display_data"), shown("update_display_data")
        assert {update["transient"]["display_id"] for update in updates} == {
            display["transient"]["display_id"]
        }
        last = updates[-1]["data"]["text/html"]
        assert all(text in last for text in ('<progress value="1.000">', "&lt;i&gt;: map", "succeeded"))
        assert "at 3" in printed(shown)
        assert "&lt;b&gt;" in shown("execute_result")[0]["data"]["text/html"]

        (error,) = run('mapreduce(MapReduce("in.txt", numbers))')("error")
        assert error["traceback"][0] == 'Job failed in map, at in.txt line 3: "<b>"'
        assert "    yield int(line), 1" in error["traceback"]

        debug = 'mapreduce(MapReduce("in.txt", numbers), pdb=True)'
        assert "'<b><b>'" in printed(run(debug, "p line * 2", "quit"))
        assert "line = '<b>'" in run(debug)("update_display_data")[-1]["data"]["text/plain"]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
