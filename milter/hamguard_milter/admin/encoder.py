"""Installing the sentence encoder."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.encoder import MANIFEST, MODEL, TOKENIZER, Encoder, Manifest
from hamguard_milter.config import DEFAULT_ENCODER, MB

# The hub's client reads these when it is imported. Its telemetry tells the hub what else runs here, and its
# Xet transport has telemetry of its own and keeps logs in the home folder.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_XET="1")
# It warns of each retry, though the last failure says it all.
os.environ.setdefault("HF_HUB_VERBOSITY", "error")

MAX_BYTES = 1024 * MB
_PLACES = {
    MODEL: ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", MODEL),
    TOKENIZER: (TOKENIZER,),
}
"""Where each file may lie in a repository or a folder, best first."""
_DEFAULT = Manifest(
    DEFAULT_ENCODER,
    {
        MODEL: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
        TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
)
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def install(name: str, folder: Path, source: Path | None = None) -> Manifest:
    """From `source`, or else the model hub. Nothing is replaced until the new files are known to work."""
    if source is None:
        with TemporaryDirectory(prefix=".hamguard-fetch-", dir=folder.parent) as scratch:
            files = _gather(lambda place: _download(name, place, scratch), f"{name} on the model hub")
    elif not source.is_dir():
        raise HamguardError(f"{source} is not a folder. Name the one that holds {TOKENIZER} and the model.")
    else:
        files = _gather(lambda place: source / place if (source / place).is_file() else None, str(source))
    manifest = Manifest.of(name, files)
    if name == DEFAULT_ENCODER and manifest != _DEFAULT:
        wrong = " and ".join(file for file in files if manifest.checksums[file] != _DEFAULT.checksums[file])
        raise HamguardError(
            f"The checksum of {wrong} is not that of {name}, so nothing was installed. "
            "If this is another encoder, name it in model.encoder."
        )
    Encoder(manifest, files)
    try:
        _write(folder, files | {MANIFEST: manifest.to_bytes()})
    except OSError as error:
        raise HamguardError(f"Cannot write to {folder}: {error.strerror}.") from None
    return manifest


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """In order. Workers watch the manifest, so that comes last."""
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)  # The service must be able to read what root installs.
    for file, data in files.items():
        draft = folder / f"{file}.draft"
        draft.write_bytes(data)
        draft.chmod(0o644)
        draft.replace(folder / file)


def _gather(find: Callable[[str], Path | None], where: str) -> dict[str, bytes]:
    files = {}
    for file, places in _PLACES.items():
        if not (path := next(filter(None, map(find, places)), None)):
            raise HamguardError(f"There is no {' or '.join(places)} in {where}.")
        if path.stat().st_size > MAX_BYTES:
            raise HamguardError(f"{path} is larger than the limit of {MAX_BYTES // MB:,} MB.")
        files[file] = path.read_bytes()
    return files


def _download(name: str, place: str, scratch: str) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    # The default is public, so the hub need not learn whose login is on this machine.
    revision, token = (_DEFAULT_REVISION, False) if name == DEFAULT_ENCODER else (None, None)
    try:
        return Path(hf_hub_download(name, place, revision=revision, token=token, cache_dir=scratch))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # Its HTTP client's errors come through unwrapped.
        cause = str(error).strip().partition("\n")[0]
        raise HamguardError(
            f"Cannot fetch {name} from the model hub: {cause}\n"
            f"Check model.encoder. With no network, copy its {TOKENIZER} and ONNX model into a folder, "
            "and run hamguard encoder fetch --from FOLDER."
        ) from None
