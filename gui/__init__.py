"""The desktop app: it draws snapshots and sends commands."""
