"""The deterministic state machine behind the gateway, replay and demo."""

from fieldfix.runtime.engine.engine import EPOCH_S, Engine

__all__ = ["EPOCH_S", "Engine"]
