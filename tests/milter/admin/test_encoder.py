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
        self.path = self.path.removeprefix(f"/{NAME}/resolve/main")
        return super().send_head()

    def send_response(self, code, message=None):
        super().send_response(code, message)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha1(self.path.encode()).hexdigest())
        if code == 404:
            self.send_header("X-Error-Code", "EntryNotFound")


@contextmanager
def hub(folder, address):
    with ThreadingHTTPServer(address, partial(Hub, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def use_hub(installation, address):
    own = {"HF_ENDPOINT": "http://{}:{}".format(*address), "HF_HOME": str(installation.path / "hub")}
    installation.environment = own | {
        name: value
        for name, value in installation.environment.items()
        if not (name.startswith("HF_") or name.lower().endswith("_proxy"))
    }


def test_it_is_fetched_from_the_hub(named, source):
    use_hub(named, address := free_address())
    with hub(source, address):
        assert f"Installed {NAME}" in named.run("encoder", "fetch").stdout
    assert named.json("status")["encoder"]["name"] == NAME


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
