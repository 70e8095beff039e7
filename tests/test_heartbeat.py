from concurrent.futures import ThreadPoolExecutor

from benchmark.workspace import Workspace, write_heartbeat


def test_progress_can_be_read_at_every_moment_of_its_writing(tmp_path):
    workspace = Workspace(tmp_path)
    (folder := workspace.partial("step")).mkdir(parents=True)
    write_heartbeat(folder, 0, 300)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [write_heartbeat(folder, step, 300) for step in range(1, 301)])
        while not writing.done():
            assert workspace.progress("step") is not None
    assert workspace.progress("step") == (300, 300)
