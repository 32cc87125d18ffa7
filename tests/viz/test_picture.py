import shutil
from xml.etree import ElementTree

import graphviz
import pytest

import graphrt as gr

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def ranking(name="scores", scope="rank"):
    program = gr.static.Program()
    with gr.static.program_guard(program), gr.static.name_scope(scope):
        values, order = gr.topk(gr.static.data(name, ["batch", 3]), 2)
        return program, values, gr.gather(gr.to_tensor([name, "bee", "cat"]), order)


def test_feeds_constants_ops_fetches_and_types_are_drawn(monkeypatch):
    monkeypatch.setenv("PATH", "")
    picture = ranking()[0].draw()
    assert isinstance(picture, graphviz.Digraph)
    for text in "feed scores", "'bee'", "topk", "k=2", "fetch %3", "string[batch, 2]", "cluster_":
        assert text in picture.source


def test_fetches_are_those_asked_for_or_run():
    program, values, _ = ranking()
    assert "gather" not in program.draw([values]).source
    assert program.draw().source.count('"fetch ') == 2
    gr.static.Executor().run(program, {"scores": [[1, 2, 3]]}, [values])
    assert "gather" in program.draw().source and program.draw().source.count('"fetch ') == 1


def test_rendering_without_dot_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    picture = ranking()[0].draw()
    for render in picture.pipe, picture._repr_mimebundle_, lambda: picture.render(tmp_path / "a"):
        with pytest.raises(graphviz.ExecutableNotFound, match="apt install graphviz"):
            render()


@needs_dot
@pytest.mark.parametrize(
    "text", ['a"]; b -> c [x="', "<b>bold</b>", "\\N\\l\\", "&amp; dé:{|}", '\\"']
)
def test_users_text_stays_text(text):
    svg = ElementTree.fromstring(ranking(text, text)[0].draw().pipe("svg"))
    shown = [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]
    assert f"feed {text}" in shown and text in shown


@needs_dot
def test_unprintable_and_endless_text_still_renders():
    svg = ranking("a\0\n" + "x" * 50_000, "s")[0].draw().pipe("svg")
    assert rb"feed a\x00\n" in svg


def test_the_optimised_graph_boxes_each_fused_group_and_the_source_names_its_ops():
    program = gr.static.Program()
    with gr.static.program_guard(program):
        gr.sort(gr.tanh(gr.static.data("x", [None]) * 2))
    assert "cluster" not in program.draw().source
    box = program.draw(optimized=True).source.split("subgraph cluster")[1].split("\t}")[0]
    assert "one loop" in box and "multiply" in box and "tanh" in box and "sort" not in box
    assert "multiply tanh" in program.source() and "tanh(v" in program.source()


def tower(layers, scoped):
    with gr.static.program_guard(program := gr.static.Program()):
        x = gr.static.data("x", [None])
        for number in range(layers):
            with gr.static.name_scope(f"layer{number}" * scoped):
                for _ in range(20):
                    x = x.sort() if number == 77 else x.tanh()
    return program


@pytest.mark.parametrize("scoped", [True, False])
def test_two_thousand_nodes_close_into_few_boxes(scoped):
    source = tower(100, scoped).draw().source
    assert source.count("fillcolor") <= 80 and "feed x" in source and " ops: tanh" in source


def test_a_scope_can_be_opened():
    program = tower(100, True)
    assert program.draw(expand="layer77").source.count('label="sort') == 20
    with pytest.raises(ValueError, match="no scope 'nothing'"):
        program.draw(expand="nothing")


@needs_dot
def test_a_notebook_shows_bodies_gradients_and_updates():
    with gr.static.program_guard(program := gr.static.Program(), gr.static.Program()):
        y = gr.nn.Linear(2, 2)(gr.static.data("x", [None, 2], layout="csr"))
        gr.optimizer.SGD().minimize(gr.static.nn.cond(y.sum() > 0, y.erf, y.sin))
        gr.static.nn.while_loop(lambda x: x.sum() < 0, gr.abs, [y.detach()])
    svg = program._repr_mimebundle_()["image/svg+xml"]
    for text in ">true<", ">erf<", ">body<", ">abs<", ">backward<", "update linear_":
        assert text in svg


def test_a_notebook_without_dot_shows_text(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "topk(scores" in ranking()[0]._repr_mimebundle_()["text/plain"]


def test_a_sparse_matrix_of_any_size_shows_its_pattern():
    corners = gr.sparse.sparse_coo_tensor([[0, 10**18], [0, 10**18]], [1, 1])._repr_html_()
    assert "M0 0h1v1h-1zM63 63h1v1h-1z" in corners and "2 entries" in corners
    assert "0 entries" in gr.zeros([0, 3]).to_sparse_csr()._repr_html_()


def test_a_scope_may_be_named_by_its_path_and_a_loop_lies_in_the_scope_of_all_its_ops():
    with gr.static.program_guard(program := gr.static.Program()):
        x = gr.static.data("x", [None])
        for number in range(2):
            with gr.static.name_scope("my/encoder"), gr.static.name_scope(f"layer.{number}"):
                x = x.exp()
    assert "layer.1" in program.draw(expand="my/encoder/layer.1").source
    fused = program.draw(optimized=True).source
    assert "encoder" in fused and "layer." not in fused
