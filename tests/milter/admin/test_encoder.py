"""`hamguard encoder fetch`, from folders and from a stand-in for the model hub."""

import hashlib
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.encoder import NAME, write_encoder
from tests.server import free_address


@pytest.fixture
def source(tmp_path):
    return write_encoder(tmp_path / "source")


@pytest.fixture
def named(installation):
    installation.configure(model={"encoder": NAME})
    return installation


class Hub(SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append((self.path, self.headers))
        self.path = self.path.removeprefix(f"/{NAME}/resolve/main")
        return super().send_head()

    def send_response(self, code, message=None):
        super().send_response(code, message)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        self.send_header("X-Xet-Hash", "0" * 64)
        self.send_header("X-Xet-Refresh-Route", "http://{}:{}/xet".format(*self.server.server_address))
        if code == 404:
            self.send_header("X-Error-Code", "EntryNotFound")


@contextmanager
def hub(folder, address):
    with ThreadingHTTPServer(address, partial(Hub, directory=folder)) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.requests
        server.shutdown()


def use_hub(installation, address):
    """Returns the user's home folder. Nothing is inherited that would change what the hub's client does."""
    (home := installation.path.with_name("user")).mkdir()
    installation.environment = {
        "HAMGUARD_HOME": str(installation.path),
        "HF_ENDPOINT": "http://{}:{}".format(*address),
        "HOME": str(home),
    }
    return home


def test_it_is_fetched_from_the_hub(named, source):
    use_hub(named, address := free_address())
    with hub(source, address):
        assert f"Installed {NAME}" in named.run("encoder", "fetch").stdout
    assert named.json("status")["encoder"]["name"] == NAME


def test_a_fetch_asks_for_the_files_alone_and_leaves_only_the_encoder(named, source):
    home = use_hub(named, address := free_address())
    with hub(source, address) as requests:
        named.run("encoder", "fetch")
    assert all(path.startswith(f"/{NAME}/resolve/") for path, _ in requests)
    assert not list(home.iterdir())
    assert [path.parent.name for path in named.path.rglob("*.onnx")] == ["encoder"]


def test_the_hub_is_not_told_who_fetches_the_default_encoder(installation, tmp_path):
    use_hub(installation, address := free_address())
    installation.environment["HF_TOKEN"] = "made-up"
    with hub(tmp_path, address) as requests:
        installation.run("encoder", "fetch", check=False)
    assert {headers["Authorization"] for _, headers in requests} == {None}


def test_a_repository_without_the_files_is_named(named, tmp_path):
    use_hub(named, address := free_address())
    with hub(tmp_path, address):
        done = named.run("encoder", "fetch", check=False)
    assert (done.returncode, f"in {NAME} on the model hub" in done.stderr) == (1, True)


def test_one_nodes_encoder_folder_installs_another(named, source, tmp_path):
    named.run("encoder", "fetch", "--from", source)
    copy = (named.path / "encoder").rename(tmp_path / "copy")
    named.run("encoder", "fetch", "--from", copy)
    assert (named.path / "encoder" / "encoder.json").read_text() == (copy / "encoder.json").read_text()


def test_files_that_are_not_the_default_encoders_are_refused_under_its_name(installation, source):
    done = installation.run("encoder", "fetch", "--from", source, check=False)
    assert (done.returncode, "checksum" in done.stderr, "model.encoder" in done.stderr) == (1, True, True)
    assert not (installation.path / "encoder").exists()


@pytest.mark.parametrize("file", ["onnx/model.onnx", "tokenizer.json"])
@pytest.mark.parametrize("contents", [b"", b"<html>\xff", None])
def test_a_broken_or_missing_file_leaves_the_installed_encoder(named, source, file, contents):
    named.run("encoder", "fetch", "--from", source)
    (source / file).unlink()
    if contents is not None:
        (source / file).write_bytes(contents)
    done = named.run("encoder", "fetch", "--from", source, check=False)
    assert done.returncode == 1
    assert (file if contents is None else "not a usable sentence encoder") in done.stderr
    assert named.json("status")["encoder"]["name"] == NAME


def test_a_model_trained_without_it_is_due_for_a_retrain(trained, named, source):
    assert "hamguard retrain" in named.run("encoder", "fetch", "--from", source).stdout
    status = named.json("status")
    assert status["retrain_requested"]
    assert "not trained with" in status["encoder"]["note"]
    named.run("retrain")
    assert named.json("status")["encoder"]["in_use"]
