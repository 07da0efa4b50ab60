"""The manual's examples work, and print what it shows.

A page's blocks are followed in order, in one empty folder, with a home of their own.

    a block that begins `# name.py`    is saved under that name (a `#!` line may come first)
    python that begins with an import  is run in the page's one interpreter, on the inline engine
    text                               is what the Python just before it printed
    other python                       is a fragment, and is only compiled
    console                            has `$ ` commands. Each is run in a new shell, must succeed, and must
                                       print what is shown. What follows `(Pdb) ` is typed in.
    sh                                 is only parsed: it is for what installs, or needs other machines

In output, a line of `...` stands for any lines, and `...` in a line for any text. Ids, times, addresses,
the hosts `laptop` and `hostN`, and the number of cores may differ, and progress is passed over. An id in a
command stands for the one that was printed in its place.

A comment on the line before a block changes what is done:

    <!-- file: NAME -->       save it as NAME; a diff is applied to that file
    <!-- run -->              run this fragment too
    <!-- not run: REASON -->  only compile it
    <!-- fails -->            one of its commands must fail
    <!-- eventually -->       repeat each command until it prints what is shown
    <!-- terminal: NAME -->   leave the command running, and wait until its output has the lines shown. With
                              no command, wait for more from that terminal.

A block between lines of `<!--` and `-->` is followed too, so a page can make its input out of sight. `$CLONE`
is the repository, and `<!-- terminal: NAME` hides a terminal. Two comments, each with an empty line after
it, speak of the whole page:

    <!-- needs: MODULE ... -->  skip the page unless these are installed
    <!-- peers: REASON -->      leave it to `make test-peers`
"""

import pytest

from tests.docs.output import match
from tests.docs.pages import PAGES, blocks, page_mark
from tests.docs.reader import Reader


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.peers] * bool(page_mark(page, "peers"))) for page in PAGES]
)
@pytest.mark.compiled
def test_a_page_s_examples_print_what_it_shows(page, work, tmp_path_factory):
    for module in page_mark(page, "needs").split():
        pytest.importorskip(module)
    with Reader(tmp_path_factory.mktemp("terminals")) as reader:
        for block in blocks(page):
            reader.follow(block)


def test_only_what_varies_between_runs_may_differ():
    shown = "Job 7e3b5e780164 succeeded in 0.16 s\n...\n  output  4 records in ...\n"
    printed = (
        "map: 1/1 tasks\nJob 0123456789ab succeeded in 12.50 s\n  input  9\n  output  4 records in out\n"
    )
    assert match(shown, printed) == {"7e3b5e780164": "0123456789ab"}
    for wrong in (
        printed.replace("4 rec", "5 rec"),
        printed.replace("succeeded", "failed"),
        printed + "more",
    ):
        assert match(shown, wrong) is None
