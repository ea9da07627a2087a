"""Keep in memory the model that a folder or a store now holds, or else the last one that could be read."""

import copy
import logging
import threading
import time
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dask_ecoc.api.model import Model
from dask_ecoc.errors import DamagedFileError, InputError
from dask_ecoc.model import folder
from dask_ecoc.model.ranking import rank
from dask_ecoc.model.roles import ModelParts
from dask_ecoc.model.store_state import awaits_version, resolve_version
from dask_ecoc.parts import Part
from dask_ecoc.readers.rows import rows_table
from dask_ecoc.storage.files import absolute
from dask_ecoc.storage.secrets import redacted
from dask_ecoc.storage.shared import shared

_POLL_SECONDS = 1
_DAMAGED_PAUSE = 10  # before a model that proved damaged is read again, as a multiple of the time that took

_log = logging.getLogger("dask_ecoc.serve")


@dataclass(frozen=True)
class _Found:
    url: str
    version: int | None
    fingerprint: str


class Follower:
    """`model` is replaced in one step, so a request that has taken it is answered by one version.

    It is None until a store has its first version.
    """

    def __init__(self, path: str) -> None:
        self._url = absolute(path)
        self._damaged: tuple[_Found, float] | None = None  # and when to read it again
        self._found: _Found | None = None
        self._stopped = threading.Event()
        self.trouble: str | None = None  # why the model is missing, or may be out of date
        self.model: Model | None = None
        try:
            self._refresh()
        except InputError as error:
            if not awaits_version(self._url):
                raise
            self._note(error)

    @property
    def version(self) -> int | None:
        return self.model.version if self.model else None

    def start(self) -> None:
        """Follow on a thread of its own, where storage that hangs holds up no request."""
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _follow(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                self._refresh()
            except Exception as error:  # whatever it is, the old model must go on serving
                self._note(error)

    def _note(self, error: Exception) -> None:
        if (trouble := redacted(str(error) or type(error).__name__)) != self.trouble:
            _log.warning("%s: %s", "keeping the model that is loaded" if self.model else "not ready", trouble)
        self.trouble = trouble

    def _refresh(self) -> None:
        url, version = resolve_version(self._url)
        description = folder.read_description(url)
        found = _Found(url, version, folder.fingerprint(description))
        if self._damaged and self._damaged[0] == found and time.monotonic() < self._damaged[1]:
            return
        if found != self._found:
            start = time.monotonic()
            try:
                parts = ModelParts.of(map(_detached, folder.read_parts(url, description)))
            except DamagedFileError:
                self._damaged = found, start + _DAMAGED_PAUSE * (time.monotonic() - start)
                raise
            model = Model(parts, description["facts"], version)
            _warm_up(model, parts)
            if self._found or self.trouble:
                _log.info("now serving %s", f"version {version}" if version else "the folder's new model")
            self.model = model
            self._found = found
        elif self.trouble:
            _log.info("the model can be read again")
        self.trouble = None


def _detached(part: Part) -> Part:
    """Copy a part out of the model's files, which could go away. The servers of one machine share a large one."""
    if not part.shared_as:
        return copy.deepcopy(part)
    own = shared(part.shared_as, lambda: copy.deepcopy(part))
    own.shared_as = part.shared_as
    return own


def _warm_up(model: Model, parts: ModelParts) -> None:
    """Unpack the tables and load the kernels, so that no request waits for that."""
    layout = parts.featuriser.layout
    row = rows_table(
        text=["a first row"] if layout.text else None,
        sparse=sp.csr_array(np.ones((1, 1))) if layout.given else None,
        dense=np.zeros((1, layout.numbers)) if layout.numbers else None,
    )
    for _ in range(2):  # the first time, only what one row needs is unpacked
        model.classes[rank(parts, row, top=1).classes]
