import pytest

import graphrt as gr


@pytest.fixture
def program():
    """A Program that the test records into."""
    with gr.static.program_guard(gr.static.Program()):
        yield gr.static.default_main_program()


@pytest.fixture
def run(program):
    return lambda feed, *fetches: gr.static.Executor().run(program, feed, list(fetches))
