"""Each node's range offset, such as its antenna delay, from a recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldfix.runtime.batch.network import Network
from fieldfix.runtime.site import edit_site
from fieldfix.solvers.arrays import Floats
from fieldfix.solvers.localization import Offsets, fit_offsets


@dataclass(frozen=True)
class Calibration:
    network: Network
    fit: Offsets  # what is left to correct, after the offsets that the site already has

    @property
    def offsets(self) -> dict[str, float]:
        """The whole offset of each node that can be told."""
        corrections = zip(self.network.names, self.fit.offsets.tolist(), strict=True)
        return {
            name: round(self.network.survey.node(name).offset + correction, 4) + 0.0
            for name, correction in corrections
            if correction == correction
        }

    def table(self) -> dict[str, list[object]]:
        names, fit, offsets = self.network.names, self.fit, self.offsets
        return {
            "node": [*names],
            "offset": [offsets.get(name) for name in names],
            "std": fit.std.round(4).tolist(),
            "before": self._typical(fit.before),
            "after": self._typical(fit.after),
            "reason": [fit.reasons.get(node) for node in range(len(names))],
        }

    def save(self, site: Path) -> None:
        edit_site(site, {"nodes": {name: {"offset": o} for name, o in self.offsets.items()}})

    def _typical(self, residuals: Floats) -> list[object]:
        """The median size of each node's residuals."""
        ends, sizes = self.network.pairs.ravel(), np.abs(residuals).repeat(2)
        known = np.isfinite(sizes)
        ends, sizes = ends[known], sizes[known]
        counts = np.bincount(ends, minlength=len(self.network.names))
        groups = np.split(sizes[np.argsort(ends)], counts.cumsum()[:-1])
        return [round(float(np.median(group)), 4) if len(group) else None for group in groups]


def calibrate(network: Network, spots: Mapping[str, tuple[float, ...]]) -> Calibration:
    """`spots` holds the nodes that stood at a known point, in the site's frame, throughout."""
    if network.rssi:
        raise ValueError("offsets need ranges; the gains of signal strengths are learned anyway")
    anchors = dict(network.anchors)
    for device, spot in spots.items():
        name = network.survey.names.get(device, device)
        if name not in network.names:
            heard = ", ".join(network.names[:10])
            raise ValueError(f"--at names {name}, which is in no range; the nodes are {heard}")
        node = network.names.index(name)
        point = (*spot, network.heights[node]) if node in network.heights else spot
        if len(point) < network.dim or len(spot) > network.dim:
            axes = ",".join("xyz"[: network.dim])
            raise ValueError(f"the anchors are in {network.dim}D, so --at needs {name}={axes}")
        anchors[node] = network.survey.frame.to_metres(point[: network.dim])
    fit = fit_offsets(
        network.times,
        network.pairs,
        network.measured,
        network.dim,
        anchors or None,
        nodes=len(network.names),
        heights={node: z for node, z in network.heights.items() if node not in anchors},
        side=network.survey.layout.site.side if network.dim == 3 else None,
    )
    return Calibration(network, fit)
