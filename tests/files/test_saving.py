import os
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import graphrt as gr
from graphrt.files import container
from graphrt.static import Executor, Program, data, program_guard
from graphrt.static.nn import cond, while_loop
from tests.files.editing import edited
from tests.harness import finish, on_gpu, python

RECORDED = Path(__file__).parents[1] / "recorded"
load, save = gr.static.load_inference_model, gr.static.save_inference_model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.graphrt"


def ranking():
    """What `recorded/version_1.graphrt` holds."""
    with program_guard(program := Program()):
        query, ids = data("query", ["n", 3], layout="csr"), data("ids", ["n"], "int64")
        scores = query @ gr.to_tensor([[1.0, 0], [0, 2], [-0.0, 3]]).to_sparse_coo()
        names = gr.to_tensor(["ant", "bée"])[scores.to_dense().argmax(1)]
        (grown,) = while_loop(lambda x: x.sum() < 5, lambda x: gr.concat([x, x]), [ids + 1])
        odd = cond(ids.sum() > 0, lambda: gr.to_tensor([-0.0, np.nan]), lambda: gr.ones([1]))
        rows = gr.quantize([[0.0, 255], [510, 0]], 0)[ids]
        return program, [query, ids], [names, grown, odd, rows, gr.sparse.topk(scores, 1)]


def check_ranking(program, fetches):
    feed = {"query": sparse.csr_array(np.float32([[5, 1, 0], [0, 0, 1]])), "ids": [1, 0]}
    names, grown, odd, rows, best = Executor().run(program, feed, fetches)
    assert (names.tolist(), grown.tolist()) == (["ant", "bée"], [2, 1, 2, 1])
    assert odd.tobytes() == np.float32([-0.0, np.nan]).tobytes()
    assert rows.dequantize().tolist() == [[510, 0], [0, 255]]
    assert best.to_dense().tolist() == [[5, 0], [0, 3]]


def test_files_of_version_1_open():
    program, names, fetches = load(RECORDED / "version_1")
    assert names == ["query", "ids"]
    check_ranking(program, fetches)
    state = gr.load(RECORDED / "version_1.state")
    assert state["step"] == 7 and state["weight"].tolist() == [[1.5, 2j]]


def test_a_loaded_model_saves_again_without_growing(path):
    save(path, *ranking()[1:])
    sizes = []
    for _ in range(3):
        program, names, fetches = load(path)
        check_ranking(program, [x.name for x in fetches])
        save(path, names, fetches)
        sizes.append(len(program._block.nodes))
    assert sizes[1] == sizes[2]


def test_a_program_pickles_with_its_tensors_or_alone():
    program, _, fetches = ranking()
    check_ranking(*pickle.loads(pickle.dumps([program, fetches])))
    with program_guard(program := Program()):
        x = data("x", [None])
        for _ in range(3000):
            x = x + 1
    twin = pickle.loads(pickle.dumps(program))
    assert str(twin) == str(program)
    assert Executor(optimize=False).run(twin, {"x": [1.0]}, [x.name])[0].tolist() == [3001]


def test_a_pickled_program_trains_its_own_parameters():
    with program_guard(main := Program(), startup := Program()):
        weight = gr.create_parameter([], is_bias=True)
        gr.optimizer.SGD(0.25).minimize((weight - 2) ** 2)
    main, startup, twin = pickle.loads(pickle.dumps([main, startup, weight]))
    for program in startup, main:
        Executor().run(program)
    assert twin.item() == 1


def test_parameters_are_saved_as_they_are_and_dropout_is_off(path):
    with program_guard(main := Program(), startup := Program()):
        x = data("x", [None, 2])
        y = gr.nn.functional.dropout(gr.nn.Linear(2, 50)(x))
        gr.optimizer.SGD(0.1).minimize((y + data("label", [])).sum())
    with pytest.raises(ValueError, match="run its startup Program"):
        save(path, [x], [y])
    Executor().run(startup)
    save(path, x, y, Executor(), program=main)
    (wanted,) = Executor().run(main.clone(for_test=True), {"x": [[1, 2]]}, [y])
    Executor().run(main, {"x": [[1, 2]], "label": 0})
    program, names, fetches = load(path.with_suffix(""), Executor())
    assert Executor().run(program, {names[0]: [[1, 2]]}, fetches)[0].tolist() == wanted.tolist()
    assert __file__.encode() not in path.read_bytes()


def test_feeds_must_be_placeholders_and_cover_the_fetches(path):
    _, (query, ids), fetches = ranking()
    with pytest.raises(ValueError, match=r"need \['ids'\]"):
        save(path, [query], fetches)
    with pytest.raises(ValueError, match="must hold placeholders"):
        save(path, [query, fetches[1]], fetches)
    with pytest.raises(ValueError, match="another Program"):
        save(path, [query, ids], ranking()[2])
    assert not path.exists()


def test_state_of_every_kind_survives(path):
    plain = {1: (None, True, 2**70, -0.0, float("-inf"), 1j), ("a", 2): ["\ud800", {}], "": gr.int8}
    arrays = [np.float16([[1], [2]]).T, np.complex128(2j), np.array(["", "\0é"], gr.string)]
    arrays += [np.zeros((0, 3), bool), np.array(3)]
    coo = gr.sparse.sparse_coo_tensor([[10**18, 0, 0]], [[1], [2], [3]])
    handles = [coo, coo.coalesce(), gr.ones([2, 1, 2]).to_sparse_csr(), gr.quantize(gr.eye(2), 1)]
    state = [plain, arrays, {"__metadata__": list(map(gr.to_tensor, arrays))}, handles]
    gr.save(state, path)
    assert repr(found := gr.load(path)) == repr(state)
    assert [x.is_coalesced() for x in found[3][:2]] == [False, True]
    assert gr.load(path, return_numpy=True)[2]["__metadata__"][0].flags.writeable


def test_training_carries_on_from_saved_state(path):
    def step(net, optimizer):
        net(gr.ones([1, 2])).square().backward()
        optimizer.step()
        optimizer.clear_grad()

    nets = gr.nn.Linear(2, 2), gr.nn.Linear(2, 2)
    first, second = ((net, gr.optimizer.Adam(0.1, parameters=net.parameters())) for net in nets)
    step(*first)
    gr.save([x.state_dict() for x in first], path)
    for x, state in zip(second, gr.load(path)):
        x.set_state_dict(state)
    step(*first)
    step(*second)
    assert nets[0].weight.tolist() == nets[1].weight.tolist()


def test_what_cannot_be_saved_is_named(path):
    with pytest.raises(TypeError, match=r"cannot save the Linear at \['net', 0\]"):
        gr.save({"net": [gr.nn.Linear(1, 1)]}, path)
    (loop := []).append(loop)
    with pytest.raises(ValueError, match="nested 64 deep"):
        gr.save(loop, path)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs modes, links and limits")
def test_a_save_that_fails_or_is_killed_leaves_the_old_file(path, tmp_path):
    gr.save("old", path)
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    code = f"""
        import os, resource, graphrt as gr
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        try:
            gr.save(gr.ones([9999]), {str(link)!r})
        except OSError:
            print(sorted(os.listdir({str(tmp_path)!r})), flush=True)
        os.fsync = lambda _: os._exit(0)
        gr.save("new", {str(link)!r})
    """
    assert (finish(python(code)), gr.load(link)) == (str(["link", path.name]), "old")
    gr.save("new", link)
    assert (gr.load(path), path.stat().st_mode & 0o777) == ("new", 0o640)


def test_errors_say_what_is_wrong_with_a_file(path):
    def refused(match, change=lambda nodes: None, **metadata):
        save(path, *ranking()[1:])
        with edited(path, **metadata) as (document, _):
            change(document["content"]["nodes"])
        with pytest.raises(ValueError, match=match):
            load(path)

    refused("newer format 2", **{"graphrt.version": str(container.VERSION + 1)})
    refused("nested too deeply", **{"graphrt.document": "[" * 10**6})
    refused(r"needs the ops \['mine'\]; register", lambda nodes: nodes[-1].update(op="mine"))
    refused("used before it is made", lambda nodes: nodes[-1].update(inputs=[10**6] * 3))
    with pytest.raises(ValueError, match=r"holds a model; open it with static\.load_inference"):
        gr.load(path)
    path.write_bytes(pickle.dumps({}))
    with pytest.raises(ValueError, match="no graphrt file"):
        gr.load(path)
    with pytest.raises(FileNotFoundError, match="nothing"):
        load(path.with_name("nothing"))


@pytest.mark.parametrize("wrong", [[0, 1, 10**9], [0, 1, -1], [2, 1, 0]])
def test_indices_in_a_file_are_not_trusted(path, wrong):
    matrix = gr.ones([1, 3]).to_sparse_csr()
    with program_guard(Program()):
        x = data("x", [3])
        save(path, [x], [(matrix + x[None].to_sparse_csr()).to_dense()])
    gr.save(matrix, state := path.with_name("state"))
    for each in path, state:
        with edited(each) as (_, arrays):
            for array in (x for x in arrays.values() if x.tolist() == [0, 1, 2]):
                array[:] = wrong
    program, _, fetches = load(path)
    with pytest.raises(ValueError, match="the file is damaged"):
        Executor().run(program, {"x": [1, 1, 1]}, fetches)
    with pytest.raises(ValueError, match="the file is damaged"):
        gr.load(state)


def test_a_loaded_product_still_streams_into_its_top_k(path):
    with program_guard(Program()):
        x = data("x", [None, None], layout="csr")
        save(path, [x], [gr.sparse.topk(x @ x, 1)])
    program, _, fetches = load(path)
    assert "matmul_topk" in program.source(fetches)


@pytest.mark.skipif(not os.path.exists("/proc/self/status") or on_gpu(), reason="it reads /proc")
def test_loading_holds_one_copy_of_a_table(path):
    with program_guard(Program()):
        ids = data("ids", [None], "int64")
        save(path, [ids], [gr.to_tensor(np.ones((1 << 25, 1), np.float32))[ids]])
    code = f"""
        import graphrt as gr
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        before, model = peak(), gr.static.load_inference_model({str(path)!r})
        print(peak() - before)
    """
    assert int(finish(python(code))) < 1.1 * path.stat().st_size
