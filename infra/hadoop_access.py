"""Logging in to the cluster, and explaining the errors with which HDFS, Kerberos and S3 refuse access."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from fadecast.infra.cache import cache_folder, short_hash
from fadecast.infra.s3 import explain_s3_error
from fadecast.infra.yarn.hadoop_conf import export_hadoop_conf, hadoop_conf_dir
from fadecast.schemas.errors import FadecastError
from fadecast.schemas.settings import Settings

# What the HDFS client and spark-submit print, whatever the type of the exception.
NO_TICKET = re.compile(r"GSSAPI ?[eE]rror|GSSException|Client cannot authenticate via|KerberosAuthException")
NO_GSS_LIBRARY = re.compile(r"Failed to load libgssapi")
KERBEROS_EXPECTED = re.compile(r"SIMPLE authentication is not enabled")
ENCRYPTION_ZONE = re.compile(r"File encryption|HDFS encryption zone")
PERMISSION_DENIED = re.compile(r'Permission denied: user=([^,]+), access=(\w+), inode=\\?"([^"\\]*)')
OTHER_HDFS_ERROR = re.compile(r'RPCError\("[\w.$]+", "(.*?)(?:\\n|"\))')  # Such as a full quota, or safe mode.
GET_A_TICKET = (
    "The cluster needs a Kerberos ticket, and this user's is missing or has expired. "
    "Run `kinit`, or set `spark.keytab` and `spark.principal` so that fadecast gets its own."
)
INSTALL_KERBEROS = "Install MIT Kerberos (`apt install krb5-user` or `dnf install krb5-workstation`)."


@contextlib.contextmanager
def hadoop_access(settings: Settings) -> Iterator[None]:
    """Give this process and its children access to the cluster, for the body of a `with` block.

    It exports the Hadoop and Kerberos configuration, which stays set afterwards, and logs in from the keytab. An access
    error in the block is raised again as a FadecastError that names its cause and fix.
    """
    export_hadoop_conf(settings)
    os.environ.setdefault("RUST_LOG", "warn,hdfs_native=error")  # Silences a warning about each standby NameNode.
    if (folder := hadoop_conf_dir(settings)) and (folder / "krb5.conf").is_file():
        os.environ["KRB5_CONFIG"] = str(folder / "krb5.conf")
    log_in_from_keytab(settings)  # A failure matters only to a command that goes on to use the cluster.
    try:
        yield
    except Exception as error:
        if explanation := explain_access_error(str(error), settings):
            raise FadecastError(explanation) from error
        raise


def log_in_from_keytab(settings: Settings) -> str | None:
    """Get a Kerberos ticket from `spark.keytab`, if that is set. Return an error message if that fails, else None."""
    if not (settings.spark.keytab and settings.spark.principal):
        return None
    keytab = Path(settings.resolve(str(settings.spark.keytab)))
    principal = settings.spark.principal
    login_hash = short_hash(f"{keytab} {principal}".encode())
    # A separate cache leaves the user's tickets alone. Kerberos renews it from the keytab during a long step.
    cache = cache_folder() / f"ticket-{login_hash}"
    os.environ.update(KRB5CCNAME=f"FILE:{cache}", KRB5_CLIENT_KTNAME=str(keytab))
    if shutil.which("kinit") is None:
        return f"`spark.keytab` is set, but `kinit` is not on the PATH. {INSTALL_KERBEROS}"
    kinit = subprocess.run(["kinit", "-k", "-t", keytab, "--", principal], capture_output=True, text=True)
    if kinit.returncode:
        return (
            f"Kerberos gives {principal} no ticket from {keytab} ({kinit.stderr.strip()}). "
            "Check `spark.keytab`, `spark.principal` and that the KDC answers."
        )
    return None


def require_ticket() -> None:
    """Raise FadecastError unless this process has a valid Kerberos ticket."""
    if shutil.which("klist") is None:
        raise FadecastError(f"The cluster needs Kerberos, and `klist` is not on the PATH. {INSTALL_KERBEROS}")
    if subprocess.run(["klist", "-s"]).returncode:
        raise FadecastError(GET_A_TICKET)


def java_kerberos_environment(krb5_conf: str | None) -> dict[str, str]:
    """Return the environment variable that points Java at this krb5.conf, since Java ignores KRB5_CONFIG."""
    if not krb5_conf:
        return {}
    option = f'"-Djava.security.krb5.conf={krb5_conf.partition(os.pathsep)[0]}"'  # Java takes only one file.
    return {"JAVA_TOOL_OPTIONS": f"{os.environ.get('JAVA_TOOL_OPTIONS', '')} {option}".strip()}


def explain_access_error(text: str, settings: Settings) -> str | None:
    """Return the cause and the fix if `text` holds an access error of HDFS, Kerberos or S3, and otherwise None.

    If the error is a missing Kerberos ticket, it repeats the login from the keytab, to report why that login failed.
    """
    if NO_GSS_LIBRARY.search(text):
        return f"The cluster needs Kerberos, and this machine lacks its library. {INSTALL_KERBEROS}"
    if NO_TICKET.search(text):
        return log_in_from_keytab(settings) or GET_A_TICKET
    if KERBEROS_EXPECTED.search(text):
        return "The cluster needs Kerberos, and core-site.xml does not say so. Check `spark.hadoop_conf_dir`."
    if ENCRYPTION_ZONE.search(text):
        return (
            "`storage.root` or `inbox` lies in an HDFS encryption zone, which fadecast's HDFS client cannot use. "
            "Choose a folder outside the zone."
        )
    if denied := PERMISSION_DENIED.search(text):
        user, access, folder = denied.groups()
        return (
            f"HDFS denies the user {user} {access} access to {folder}. "
            f"Have its administrator run `hdfs dfs -mkdir -p` and `hdfs dfs -chown -R {user}` on `storage.root`."
        )
    if other := OTHER_HDFS_ERROR.search(text):
        return f"HDFS refuses: {other[1].rstrip('.')}. Ask its administrator, then run it again."
    return explain_s3_error(text)
