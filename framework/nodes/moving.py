"""Moves a machine's home to another cluster, when a node there is given that cluster's token."""

import time
from contextlib import closing, suppress
from pathlib import Path

from framework.errors import ClusterError
from framework.home.folders import Home
from framework.net.client import Client, NoMaster
from framework.protocol.token import Token

PROBE_S = 1.0


def belongs_elsewhere(home: Home, token: Token) -> bool:
    """Return whether the home has the secret of another cluster than the token's."""
    return home.secret() not in (None, token.secret)


def try_to_move(home: Home, token: Token) -> Path | None:
    """If a master accepts the token, set the old cluster's nodes aside, and return the folder they went to.

    Return None if no master answers, or if another node has moved the home already. Were the old nodes merged
    into the new cluster, their epochs would depose its master, and their journals would bring it strange jobs
    and take over its stored names.
    """
    if home.alive() and belongs_elsewhere(home, token):
        raise ClusterError(
            f"The token's secret is not that of the nodes running in {home.path}. "
            "Check the token, or stop them, or set MAPREDUCE_HOME to another folder."
        )
    with suppress(NoMaster), closing(Client(token)) as client:
        client.status(jobs=False, patience_s=PROBE_S)
        with home.unclaimed("*") as folders:
            if belongs_elsewhere(home, token):  # Otherwise a node that started with this one was quicker.
                aside = home.folder(time.strftime("former-%Y%m%d-%H%M%S"))
                for path in *folders, home.path / "secret":
                    path.rename(aside / path.name)
                home.set_secret(token.secret)
                return aside
    return None
