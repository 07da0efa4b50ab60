import os
import random
import re
import socket
import sys
import textwrap
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import permutations

import pytest
import zmq

from framework.errors import ClusterError
from framework.net import transport
from framework.net.client import Client
from framework.net.transport import Endpoint, Refused, _encode, _keys
from framework.protocol.messages import NO_EPOCH, VERSION, Envelope, LeaderRequest, Peer, Send, Stop
from framework.protocol.token import Token
from framework.release import RELEASE
from mapreduce import mapreduce, submit
from mapreduce.config import Items, MapReduce
from mapreduce.errors import JobFailed
from tests.support.cluster import Cluster
from tests.support.gates import Gate, word_count
from tests.support.programs import command, parts, python, until, write

TINY = MapReduce(Items("ab"))
STOP = Envelope(Peer("stranger", "client", ""), NO_EPOCH, Stop())


@pytest.mark.parametrize("order", list(permutations(["master", "worker", "backup"]))[1::2], ids="-".join)
def test_nodes_start_in_any_order(cluster, order):
    nodes = {}
    for kind in order:
        nodes[kind] = cluster.start(kind)
        nodes[kind].until_logged("epoch 1" if "master" in nodes else "start one with `make master`")
    status = cluster.until_status(lambda status: status.workers and status.backups)
    assert (status.master.pid, status.epoch) == (nodes["master"].pid, 1)
    assert mapreduce(TINY).engine == "cluster"


def test_of_masters_that_start_together_one_leads_and_the_others_say_that_they_are_backups(cluster):
    masters = [cluster.start("master") for _ in range(3)]
    until(lambda: any("leading as master" in node.log() for node in masters))
    leader = cluster.until_status(lambda status: len(status.backups) == 2).master
    assert all("joined as a backup" in node.log() for node in masters if node.pid != leader.pid)


def test_a_job_says_that_it_waits_for_a_worker_and_workers_join_at_any_time(
    cluster, work, undisturbed, capfd
):
    cluster.up(workers=0)
    gate = Gate(work, "map")
    job = submit(word_count(work, gate))
    until(lambda: "Start one with `make worker`" in capfd.readouterr().err)
    cluster.start("worker", "--slots", 1)
    until(gate.notes)
    cluster.start("worker", "--slots", 1).until_logged("map task 7 finished")
    gate.open()
    job.wait(120)
    assert parts(work / "out") == undisturbed[0]


def test_a_named_master_that_is_down_is_an_error_with_its_address(cluster, work):
    token = cluster.up(workers=0).token
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(JobFailed, match=f"No master answered at {address} in 10 s"):
            mapreduce(TINY, cluster=Token(Token.parse(token).secret, (address,)).text())
    assert not until(cluster.status).jobs


def test_a_submitted_job_outlives_its_client_and_wait_attaches_to_it(cluster, work, undisturbed):
    cluster.up()
    gate = Gate(work, "map")
    program = """
        from pathlib import Path
        from mapreduce import submit
        from tests.support.gates import Gate, word_count
        print(submit(word_count(Path.cwd(), Gate(Path.cwd(), "map"))).id)
    """
    job = python(write("program.py", program), env={"PYTHONPATH": os.pathsep.join(sys.path)}).stdout.strip()
    until(gate.notes)
    gate.open()
    assert f"Job {job} succeeded" in command("wait", job).stderr
    assert parts(work / "out") == undisturbed[0]


def test_a_client_or_worker_without_the_secret_gets_nothing_done_and_is_told_why(cluster, work):
    cluster.up(workers=0)
    wrong = Token(bytes(32), Token.parse(cluster.token).addresses).text()
    with pytest.raises(JobFailed, match="does not accept this secret"):
        mapreduce(TINY, cluster=wrong)
    worker = cluster.start("worker", "--join", wrong, env={"MAPREDUCE_HOME": str(work / "other")})
    assert worker.wait(60) == 1
    assert "does not accept this secret" in worker.log()
    assert not (work / "other" / "secret").exists()
    status = until(cluster.status)
    assert not status.jobs and not status.workers


def test_knowing_the_servers_public_key_is_not_enough(cluster):
    token = Token.parse(cluster.up(workers=0).token)
    with zmq.Context() as context, context.socket(zmq.DEALER) as line:
        line.linger, line.curve_serverkey = 0, _keys(token.secret, b"server")[0]
        line.curve_publickey, line.curve_secretkey = zmq.curve_keypair()
        with line.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals:
            line.connect(f"tcp://{token.addresses[0]}")
            line.send_multipart([VERSION.encode(), _encode(STOP)])
            assert refusals.poll(60_000)
            line.disable_monitor()
    assert until(cluster.status).master.pid == cluster.master.pid


@pytest.mark.parametrize(
    "other", [VERSION.replace("Python 3.", "Python 4."), VERSION.replace(RELEASE, "0.0.9")]
)
def test_another_release_or_python_is_refused_with_both_named(cluster, work, monkeypatch, other):
    cluster.up(workers=0)
    both = f"it runs {VERSION}, and this process runs {other}"
    program = f"""
        import framework.net.transport
        from mapreduce.cli.main import main
        framework.net.transport.VERSION = {other!r}
        main(["worker"])
    """
    worker = python(write("worker.py", program), env={"MAPREDUCE_TOKEN": cluster.token}, check=False)
    assert worker.returncode == 1 and both in worker.stderr
    assert not until(cluster.status).workers
    monkeypatch.setattr("framework.net.transport.VERSION", other)
    with pytest.raises(JobFailed, match=re.escape(both)):
        mapreduce(TINY)


def test_junk_sent_to_a_port_harms_no_daemon(cluster):
    status = cluster.up(backups=1).status()
    noise = random.Random(0).randbytes(100_000)
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(52, b"\0")
    endless_frame = greeting + b"\x06" + (1 << 60).to_bytes(8, "big")
    with closing(Client(Token.parse(cluster.token))) as client:
        for node in status.master, *status.backups, *status.workers:
            for junk in b"", b"GET / HTTP/1.1\r\n\r\n", noise, greeting + noise, endless_frame:
                with socket.create_connection(node.address.split(":")) as line, suppress(ConnectionError):
                    line.sendall(junk)
            # And from a peer that has the secret.
            line = client.caller.endpoint._dial(node.address).socket
            line.send(b"")
            for rest in [], [noise], [_encode(STOP)[:-3]]:
                line.send_multipart([VERSION.encode(), *rest])
        with suppress(ClusterError):  # A node's refusal of the junk may come before the answer.
            client.status()
    assert dict(mapreduce(TINY)) == {1: "a", 2: "b"}
    assert [node.poll() for node in cluster.nodes] == [None] * 3
    assert until(cluster.status).epoch == 1


def test_a_home_that_joins_another_cluster_brings_it_neither_an_election_nor_jobs(cluster, work):
    cluster.up(workers=0)
    with Cluster(work / "old", work) as old:
        old.up(workers=0).master.terminate()
        old.master.wait()
        old.start("master").until_logged("epoch 2")
        program = (
            "from mapreduce import submit; from mapreduce.config import *; submit(MapReduce(Items('a')))"
        )
        python("-c", program, env=old.env)
        assert until(old.status).jobs
        refused = old.start("worker", "--join", cluster.token)
        assert refused.wait(60) == 1 and "not that of the nodes running" in refused.log()
        command("stop", env=old.env)
        old.start("node", "--join", cluster.token)
        status = cluster.until_status(lambda status: status.workers and status.backups)
    assert (status.epoch, status.jobs) == (1, ())
    assert list(work.glob("old/former-*/keeper-0/journal.sqlite"))


def test_a_master_short_of_descriptors_refuses_workers_and_names_the_limit(cluster):
    master = cluster.start("master", prefix=("sh", "-c", 'ulimit -n 100 && exec "$@"', "sh"))
    master.until_logged("leading as master")
    token, refusals = Token.parse(cluster.token), []
    with ExitStack() as stack:
        for number in range(15):  # Each stands in for a worker that asks who leads.
            endpoint = stack.enter_context(closing(Endpoint(token.secret)))
            me = Peer(f"w{number}", "worker", f"127.0.0.1:{endpoint.listen('127.0.0.1', 0)}")
            endpoint.send(Send(token.addresses[0], Envelope(me, NO_EPOCH, LeaderRequest())))
            refusals += [each for each in until(partial(endpoint.poll, 0.1)) if isinstance(each, Refused)]
        assert until(cluster.status).master.pid == master.pid
    assert 0 < len(refusals) < 15 and "limit of 100 open files" in refusals[0].reason


def test_a_node_short_of_descriptors_keeps_room_for_the_connections_that_its_peers_will_make(monkeypatch):
    monkeypatch.setattr(transport, "raise_descriptor_limit", lambda: 256)
    monkeypatch.setattr(transport, "open_descriptors", lambda: 20)  # as before any peer has answered
    with closing(Endpoint(b"secret")) as peer, closing(Endpoint(b"secret")) as endpoint:
        me = Peer("m", "member", f"127.0.0.1:{endpoint.listen('127.0.0.1', 0)}")
        for _ in range(40):
            endpoint.send(
                Send(f"127.0.0.1:{peer.listen('127.0.0.1', 0)}", Envelope(me, NO_EPOCH, LeaderRequest()))
            )
        assert sum(isinstance(arrival, Refused) for arrival in endpoint.poll(0)) == 10


def test_a_client_raises_its_soft_limit_to_reach_every_node(cluster):
    cluster.up(workers=0)
    program = """
        import resource, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        from framework.protocol.messages import LeaderRequest
        from framework.net.caller import Caller
        from framework.protocol.token import Token
        token = Token.parse(sys.argv[1])
        callers = [Caller(token.secret) for _ in range(20)]
        print(sum(caller.ask(token.addresses[0], LeaderRequest()).master is not None for caller in callers))
    """
    assert python("-c", textwrap.dedent(program), cluster.token).stdout == "20\n"
