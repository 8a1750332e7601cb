"""Transports move bytes. Framing is the decoders' job, and reconnecting is the caller's."""
