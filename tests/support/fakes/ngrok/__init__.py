"""The real ngrok SDK, configured to connect to the loopback server in FAKE_NGROK_SERVER."""

import os
import sysconfig
from pathlib import Path

__path__.append(str(Path(sysconfig.get_path("platlib")) / "ngrok"))


def SessionBuilder():  # noqa: N802
    from ngrok import ngrok as sdk

    ca_certificate = bytearray(os.environ["FAKE_NGROK_CA_CERTIFICATE"].encode())
    return sdk.SessionBuilder().server_addr(os.environ["FAKE_NGROK_SERVER"]).ca_cert(ca_certificate)
