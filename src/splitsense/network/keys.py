"""Keys: one authority signs a certificate for the coordinator and for each device."""

import ipaddress
import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from splitsense.errors import InputError, suggest
from splitsense.settings.schema import MAX_DEVICES
from splitsense.storage import read_facts, write_bytes, write_json

FORMAT = 1
COORDINATOR = "coordinator"
YEARS = 20
_AUTHORITY, _AUTHORITY_KEY = "authority.pem", "authority.key"
_CERTIFICATE, _KEY, _MEMBERS = "certificate.pem", "private.key", "devices.json"
_PEM = serialization.Encoding.PEM


def name_in(certificate: x509.Certificate) -> str:
    return "".join(
        str(found.value) for found in certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    )


@dataclass(frozen=True)
class Keys:
    """One party's folder."""

    folder: Path
    name: str
    authority: bytes
    certificate: bytes
    private: bytes

    @classmethod
    def read(cls, folder: Path, coordinator: bool) -> "Keys":
        if not folder.is_dir():
            raise InputError(f"--keys {folder} is no folder. `splitsense keys` makes one for each party.")
        try:
            authority, certificate, private = (
                (folder / n).read_bytes() for n in (_AUTHORITY, _CERTIFICATE, _KEY)
            )
            own = x509.load_pem_x509_certificate(certificate)
            own.verify_directly_issued_by(x509.load_pem_x509_certificate(authority))
            if serialization.load_pem_private_key(private, None).public_key() != own.public_key():
                raise ValueError(f"{_KEY} does not belong to {_CERTIFICATE}")
        except (OSError, ValueError, TypeError, InvalidSignature) as error:
            cause = str(error) or f"its certificate was not signed by its {_AUTHORITY}"
            raise InputError(
                f"--keys {folder} is not one party's folder of keys and certificate: {cause}."
            ) from error
        if (name_in(own) == COORDINATOR) != coordinator:
            raise InputError(
                f"--keys {folder} holds the certificate of '{name_in(own)}', which is the wrong party."
            )
        if own.not_valid_after_utc < datetime.now(UTC):
            raise InputError(f"The certificate in {folder} expired on {own.not_valid_after_utc:%Y-%m-%d}.")
        if os.name == "posix" and (folder / _KEY).stat().st_mode & 0o077:
            # Copying a folder to another machine often opens it up.
            (folder / _KEY).chmod(0o600)
        return cls(folder, name_in(own), authority, certificate, private)

    def members(self) -> dict[str, str]:
        """The serial number of each device's valid certificate. Read anew, so revoking acts at once."""
        return _members(self.folder)


def _members(folder: Path) -> dict[str, str]:
    stored = read_facts(folder / _MEMBERS, FORMAT)
    if not isinstance(stored.get("devices"), dict):
        raise InputError(f"{folder / _MEMBERS} is damaged: it lists no devices.")
    return dict(stored["devices"])


def create(folder: Path, devices: Sequence[str], hosts: Sequence[str]) -> None:
    if (folder / _AUTHORITY_KEY).exists() or (folder / COORDINATOR).exists():
        raise InputError(f"{folder} holds keys already. Use --add or --revoke, or another folder.")
    _require_names(folder, devices, {})
    addresses = [_host(host) for host in hosts]
    if not addresses or not devices:
        raise InputError("New keys need --devices A,B and --host: the address that the devices will dial.")
    key, name = ec.generate_private_key(ec.SECP256R1()), f"splitsense {secrets.token_hex(8)}"
    authority = _certificate(name, key, name).add_extension(x509.BasicConstraints(True, 0), critical=True)
    write_bytes(folder / _AUTHORITY, authority.sign(key, hashes.SHA256()).public_bytes(_PEM))
    _write_key(folder / _AUTHORITY_KEY, key)
    _issue(folder, COORDINATOR, addresses)
    _record(folder, {device: _issue(folder, device) for device in devices})


def add(folder: Path, devices: Sequence[str]) -> None:
    _require_names(folder, devices, members := _members(folder / COORDINATOR))
    _record(folder, members | {device: _issue(folder, device) for device in devices})


def revoke(folder: Path, devices: Sequence[str]) -> None:
    members = _members(folder / COORDINATOR)
    for device in devices:
        if device not in members:
            raise InputError(f"--revoke {device}: {folder} has no such device. {suggest(device, members)}")
    _record(folder, {name: serial for name, serial in members.items() if name not in devices})


def _record(folder: Path, members: dict[str, str]) -> None:
    write_json(folder / COORDINATOR / _MEMBERS, {"format": FORMAT, "devices": members})


def _require_names(folder: Path, devices: Sequence[str], members: dict[str, str]) -> None:
    taken = {COORDINATOR, _AUTHORITY, _AUTHORITY_KEY, *map(str.casefold, members)}
    for name in devices:
        if not re.fullmatch(r"\w([\w .-]*\w)?", name) or len(name.encode()) > 64:
            raise InputError(f"'{name}' becomes a folder, so use up to 64 letters, digits, dots, _ and -.")
        if name.casefold() in taken:
            raise InputError(
                f"{folder}: the name '{name}' is taken. To replace a device's keys, revoke it first."
            )
        taken.add(name.casefold())
    if len(members) + len(devices) > MAX_DEVICES:
        raise InputError(f"That makes {len(members) + len(devices)} devices; the limit is {MAX_DEVICES}.")


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text.strip("[]")))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,253}", text):
            raise InputError(f"--host {text}: give a name or an IP address, without a port.") from None
        return x509.DNSName(text)


def _certificate(name: str, key: ec.EllipticCurvePrivateKey, issuer: str) -> x509.CertificateBuilder:
    subject, signer = (x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)]) for text in (name, issuer))
    # A small computer with no battery wakes up in 1970.
    valid = datetime(1970, 1, 1, tzinfo=UTC), datetime.now(UTC) + timedelta(days=365 * YEARS)
    return x509.CertificateBuilder(signer, subject, key.public_key(), x509.random_serial_number(), *valid)


def _issue(folder: Path, name: str, hosts: Sequence[x509.GeneralName] = ()) -> str:
    """Write a party's folder. Returns its certificate's serial number."""
    try:
        authority = (folder / _AUTHORITY).read_bytes()
        signer = serialization.load_pem_private_key((folder / _AUTHORITY_KEY).read_bytes(), None)
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} cannot sign certificates: {error}.") from error
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    # A device's certificate cannot pass for the coordinator's.
    purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
    builder = (
        _certificate(name, key, name_in(x509.load_pem_x509_certificate(authority)))
        .add_extension(x509.BasicConstraints(False, None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
    )
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
    certificate = builder.sign(signer, hashes.SHA256())
    write_bytes(folder / name / _AUTHORITY, authority)
    write_bytes(folder / name / _CERTIFICATE, certificate.public_bytes(_PEM))
    _write_key(folder / name / _KEY, key)
    return f"{certificate.serial_number:x}"


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    text = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_bytes(path, text, private=True)
