"""`serve`: the page for one patient at a time."""

import os
import secrets
import socket
from typing import Any

import numpy as np
import uvicorn

from dxkit.core.errors import InputError
from dxkit.core.machine import Machine
from dxkit.core.progress import log
from dxkit.core.signatures import takes
from dxkit.images.runtime import open_runtime
from dxkit.study.model import Model, ModelSource, open_model
from dxkit.web.app import make_app
from dxkit.web.guard import is_loopback

LEAST_TOKEN = 16


@takes(("encoder", "jobs", "device"), trained=True)
def serve(model: ModelSource, *, host: str = "127.0.0.1", port: int = 8750, **options: Any) -> None:
    """Serve the page and its API until interrupted.

    On any address but loopback, every call needs a token: `$DXKIT_TOKEN`, or else a random one,
    which is printed.

    Examples
    --------
    >>> dxkit.serve("study")  # doctest: +SKIP
    """
    loaded = open_model(model, options)[0]
    machine = Machine(loaded.machine.jobs, loaded.machine.device, use_cache=False)
    token = os.environ.get("DXKIT_TOKEN") or (
        None if is_loopback(host) else secrets.token_urlsafe()
    )
    if token and len(token) < LEAST_TOKEN:
        raise InputError(f"DXKIT_TOKEN must have at least {LEAST_TOKEN} characters.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port} ({error}). Try --port.") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for encoding in loaded.stored.encodings.values():  # so that the first patient need not wait
            blank = np.zeros((*encoding.encoder.shape, 3), np.float32)
            open_runtime(encoding.encoder, machine.device, machine.jobs)([blank], "f32")
        app = make_app(Model(loaded.stored, machine), host, token)
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        address = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/"
        log.warning("Open %s  (Ctrl-C stops it)", address + (f"#{token}" if token else ""))
        config = uvicorn.Config(app, log_level="warning", proxy_headers=False, server_header=False)
        uvicorn.Server(config).run([listener])
