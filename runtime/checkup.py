"""All that can be known about a site before its gateway runs. Nothing is opened or written."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldfix.drivers.transports.broker import parse_address
from fieldfix.runtime.advice import TYPICAL_NOISE
from fieldfix.runtime.causes import cause
from fieldfix.runtime.editing import Editor
from fieldfix.runtime.engine import Engine
from fieldfix.runtime.gateway.wiring import wire_sources
from fieldfix.runtime.link.access import Access
from fieldfix.runtime.link.address import Address
from fieldfix.runtime.outputs.publisher import Publisher
from fieldfix.runtime.site import Login, Publish, Relay, Site, Source, load_site
from fieldfix.runtime.store import Store
from fieldfix.runtime.survey import Survey
from fieldfix.runtime.updates import Setup
from fieldfix.runtime.view import View
from fieldfix.solvers.localization import expected_error

MOVING_PORTS = ("/dev/ttyACM", "/dev/ttyUSB")
GRID = 20  # points along each side


class Findings(NamedTuple):
    site: Site
    errors: list[str]  # the gateway would refuse to start
    warnings: list[str]
    accuracy: str | None  # what the anchors allow


def examine(path: Path) -> Findings:
    """Raises ValueError or OSError if the file itself does not load."""
    site, folder, engine = load_site(path), path.parent, Engine(Store())
    steps: list[Callable[[], object]] = [
        lambda: wire_sources(site, path),
        lambda: Access(site.server, folder),
        lambda: site.publish and Publisher(site.publish, folder, site.site.name, site.sources),
        lambda: _check_writable(folder / site.log.dir),
        Editor(engine, path, engine.apply, lambda: 0.0).load,
    ]
    errors = []
    for step in steps:
        try:
            step()
        except (OSError, ValueError) as error:
            errors.append(cause(error).removeprefix(f"{path}: "))
    errors += engine.faults[1:]  # loading told only the first
    setup = next(each for each in View(engine).updates([], 0.0) if isinstance(each, Setup))
    warnings = [each for each in setup.warnings if each not in engine.faults]
    warnings += _source_warnings(site, folder)
    if not errors:
        warnings += _secret_warnings(site, folder)
    return Findings(site, errors, warnings, _accuracy(engine.survey))


def _accuracy(survey: Survey) -> str | None:
    if len(survey.anchors) < 3:
        return None
    anchors = survey.frame.to_metres([at[:2] for at in survey.anchors.values()])
    outline = survey.layout.site.outline
    corners = survey.frame.to_metres(outline) if outline else anchors
    sides = np.linspace(corners.min(axis=0), corners.max(axis=0), 2 * GRID + 1)[1::2]
    points = np.stack(np.meshgrid(*sides.T), axis=-1).reshape(-1, 2)
    errors = np.sort(expected_error(points, anchors, TYPICAL_NOISE))
    if not np.isfinite(errors[-1]):
        return None  # the geometry warning says why
    typical, area = errors[len(errors) // 2], "outline" if outline else "anchors"
    return (
        f"With ranges good to {TYPICAL_NOISE} m, expect horizontal errors of {typical:.2f}"
        f" m, and up to {errors[-1]:.2f} m, in the box around the {area}."
    )


def _check_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise ValueError(f"log.dir: {nearest} is not a folder that this user can write to")


def _source_warnings(site: Site, folder: Path) -> Iterator[str]:
    if not site.sources:
        yield "there is no [[sources]] table, so no readings will come"
    for port in filter(None, (source.serial for source in site.sources)):
        if not (folder / port).exists():
            yield f"{port} is not there now; the gateway will wait for it"
        elif not os.access(folder / port, os.R_OK | os.W_OK):
            yield f"this user may not open {port}; add it to the dialout group"
        elif port.startswith(MOVING_PORTS):
            yield f"{port} may change on a replug; `fieldfix sniff` lists a lasting name"


def _secret_warnings(site: Site, folder: Path) -> Iterator[str]:
    server = site.server
    secrets = [server.key, server.viewer_token_file, server.operator_token_file]
    logins: list[Source | Publish | Relay | None] = [*site.sources, site.publish, site.relay]
    for login in filter(None, logins):
        secrets += [login.password_file, login.key]
        if login.mqtt and _sends_password_openly(login.mqtt, login):
            yield f"the password for {parse_address(login.mqtt)} travels unencrypted; use mqtts://"
    for name in sorted(set(filter(None, secrets))):
        if os.name == "posix" and (folder / name).stat().st_mode & 0o004:
            yield f"{name} holds a secret that every user can read; run chmod 600 on it"


def _sends_password_openly(url: str, login: Login) -> bool:
    broker = parse_address(url)
    remote = broker.scheme == "mqtt" and not Address(broker.host, broker.port).loopback
    return remote and bool(login.password_file or login.password_env)
