"""The blocking methods, in the programs that call them."""

import asyncio
import subprocess
import sys
from textwrap import dedent

import pytest

from planfold.blocking import wait_for


def printed_by(program):
    imports = "import asyncio, os, signal\nfrom planfold.blocking import iterate, wait_for\n"
    command = [sys.executable, "-c", imports + dedent(program)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout.split()


def test_ctrl_c_cancels_the_work_and_lets_it_clean_up():
    program = """
        signal.signal(signal.SIGINT, signal.default_int_handler)

        async def work():
            asyncio.get_running_loop().call_later(0.3, os.kill, os.getpid(), signal.SIGINT)
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.05)
                print("cleaned")

        try:
            wait_for(work())
        except KeyboardInterrupt:
            print(wait_for(asyncio.sleep(0, "usable")))
    """
    assert printed_by(program) == ["cleaned", "usable"]


def test_a_forked_child_can_call_too():
    program = """
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)
        wait_for(asyncio.sleep(0))
        if os.fork():
            os.wait()
            print(wait_for(asyncio.sleep(0, "parent")))
        else:
            print(wait_for(asyncio.sleep(0, "child")))
    """
    assert printed_by(program) == ["child", "parent"]


def test_a_stream_left_open_does_not_keep_the_program_from_ending():
    program = """
        async def numbers():
            yield 1
            yield 2

        stream = iterate(numbers())
        print(next(stream))
    """
    assert printed_by(program) == ["1"]


async def test_a_call_works_where_a_loop_is_running():
    assert wait_for(asyncio.sleep(0, "done")) == "done"


def test_a_call_from_planfolds_own_loop_is_refused_since_it_would_wait_for_ever():
    async def tool():
        wait_for(asyncio.Future())

    with pytest.raises(RuntimeError, match="such as arun"):
        wait_for(tool())
