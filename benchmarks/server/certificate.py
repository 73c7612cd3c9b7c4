"""A throwaway certificate. The cold start goes over TLS, so that nobody skips loading the trust store."""

import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

from benchmarks.wires import HOST


class TlsFiles(NamedTuple):
    certificate: Path
    key: Path
    trust_store: Path  # the system's, with the certificate added


def make_tls_files(folder: Path) -> TlsFiles:
    files = TlsFiles(*(folder / f"{name}.pem" for name in TlsFiles._fields))
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
    subprocess.run([*command.split(), "-out", files.certificate, "-keyout", files.key], check=True, capture_output=True)
    sources = (ssl.get_default_verify_paths().cafile, files.certificate)
    files.trust_store.write_bytes(b"\n".join(Path(source).read_bytes() for source in sources if source))
    return files
