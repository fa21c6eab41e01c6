"""`keys`: the certificates by which the parties know each other."""

from collections.abc import Sequence
from pathlib import Path

from splitsense.errors import InputError
from splitsense.network import require_libraries
from splitsense.settings.options import PathName
from splitsense.settings.section import names

Names = str | Sequence[str] | None


def keys(
    folder: PathName, devices: Names = None, host: Names = None, *, add: Names = None, revoke: Names = None
) -> Path:
    """Write `folder/coordinator` and a folder for each device; or add or revoke devices later."""
    require_libraries("Making keys")
    from splitsense.network import keys as authority

    path = Path(folder).expanduser()
    new, hosts, added, revoked = (
        names(v) if isinstance(v, str) else list(v or ()) for v in (devices, host, add, revoke)
    )
    if bool(new or hosts) == bool(added or revoked):
        raise InputError("Give --devices and --host for new keys, or else --add or --revoke.")
    if new or hosts:
        authority.create(path, new, hosts)
    if revoked:
        authority.revoke(path, revoked)
    if added:
        authority.add(path, added)
    return path.resolve()
