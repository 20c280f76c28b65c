"""The signals that ask a run to save and stop."""

import signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
