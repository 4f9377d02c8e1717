"""What `cluster up --secure` adds: an MIT Kerberos KDC on loopback, and a certificate for Hadoop's web servers."""

import os
import secrets
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from fadecast.infra.yarn.hadoop_conf import write_site_file
from fadecast.schemas.errors import FadecastError

REALM = "FADECAST.LOCAL"
HOST_NAME = "localhost"  # Kerberos knows a service by its host's name.
USER_PRINCIPAL = f"fadecast@{REALM}"
DAEMON_PRINCIPAL = f"hadoop/{HOST_NAME}@{REALM}"
WEB_PRINCIPAL = f"HTTP/{HOST_NAME}@{REALM}"
CERTIFICATE_DAYS = 3650

KRB5_CONF = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_canonicalize_hostname = false
qualify_shortname = ""
udp_preference_limit = 1

[realms]
{realm} = {{
    kdc = 127.0.0.1:{port}
    kdc_listen = 127.0.0.1:{port}
    kdc_tcp_listen = 127.0.0.1:{port}
    database_name = {folder}/principals
    key_stash_file = {folder}/master-key
}}

[logging]
default = STDERR
"""


@dataclass(frozen=True)
class ClusterSecurity:
    """The Kerberos realm and HTTPS certificate of the local cluster in `cluster_folder`."""

    cluster_folder: Path

    @property
    def folder(self) -> Path:
        """The private folder with the KDC's database, the keytabs and the certificate."""
        return self.cluster_folder / "security"

    @property
    def krb5_conf(self) -> Path:
        """The Kerberos configuration file, for clients and the KDC."""
        return self.cluster_folder / "conf" / "krb5.conf"

    @property
    def user_keytab(self) -> Path:
        """The keytab of USER_PRINCIPAL, for the setting `spark.keytab`."""
        return self.folder / "fadecast.keytab"

    @property
    def daemon_keytab(self) -> Path:
        """The keytab of DAEMON_PRINCIPAL and WEB_PRINCIPAL, which Hadoop's daemons log in with."""
        return self.folder / "hadoop.keytab"

    @property
    def certificate(self) -> Path:
        """The web servers' self-signed certificate, for the setting `spark.ca_file`."""
        return self.folder / "certificate.pem"

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables that point the KDC and its tools at this realm."""
        return {"KRB5_CONFIG": str(self.krb5_conf), "KRB5_KDC_PROFILE": str(self.krb5_conf)}

    def create(self, kdc_port: int, java_home: Path) -> None:
        """Create a new realm, keytabs and certificate, in a folder that only this user can enter."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(mode=0o700)
        self.krb5_conf.write_text(KRB5_CONF.format(realm=REALM, port=kdc_port, folder=self.folder))
        self._run(kerberos_program("kdb5_util"), "create", "-s", "-P", secrets.token_hex())
        for principal in (USER_PRINCIPAL, DAEMON_PRINCIPAL, WEB_PRINCIPAL):
            keytab = self.user_keytab if principal == USER_PRINCIPAL else self.daemon_keytab
            self._run(kerberos_program("kadmin.local"), "addprinc", "-randkey", principal)
            self._run(kerberos_program("kadmin.local"), "ktadd", "-k", keytab.name, principal)
        self._create_certificate(java_home / "bin" / "keytool")

    def create_user_folder(self, hdfs: str, path: str) -> None:
        """Create the folder `path` on the HDFS at `hdfs` and make the user its owner, as an administrator would."""
        from hdfs_native import Client

        os.environ["KRB5_CONFIG"] = str(self.krb5_conf)
        login = {"kerberos_principal": DAEMON_PRINCIPAL, "kerberos_keytab": str(self.daemon_keytab)}
        administrator = Client(hdfs, config_dir=str(self.krb5_conf.parent), **login)  # type: ignore[arg-type]
        administrator.mkdirs(path, create_parent=True)
        administrator.set_owner(path, USER_PRINCIPAL.partition("@")[0])

    def site_properties(self) -> dict[str, object]:
        """Return the Hadoop properties that turn on Kerberos and HTTPS for every daemon."""
        keytab = self.daemon_keytab
        properties: dict[str, object] = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": WEB_PRINCIPAL,
            "hadoop.http.authentication.kerberos.keytab": keytab,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "authentication",
            "dfs.http.policy": "HTTPS_ONLY",
            "yarn.http.policy": "HTTPS_ONLY",
        }
        for daemon in ("dfs.namenode", "dfs.datanode"):
            properties |= {f"{daemon}.kerberos.principal": DAEMON_PRINCIPAL, f"{daemon}.keytab.file": keytab}
        for daemon in ("yarn.resourcemanager", "yarn.nodemanager"):
            properties |= {f"{daemon}.principal": DAEMON_PRINCIPAL, f"{daemon}.keytab": keytab}
        return properties

    def _create_certificate(self, keytool: Path) -> None:
        """Create the web servers' key and self-signed certificate, and the ssl-server.xml that names them."""
        password = secrets.token_hex()
        keystore = self.folder / "keystore.p12"
        store = ("-keystore", keystore, "-storepass", password, "-alias", HOST_NAME)
        subject = ("-dname", f"CN={HOST_NAME}", "-ext", f"SAN=dns:{HOST_NAME}", "-validity", str(CERTIFICATE_DAYS))
        self._run(keytool, "-genkeypair", "-keyalg", "EC", *subject, *store)
        self._run(keytool, "-exportcert", "-rfc", "-file", self.certificate, *store)
        server = {"location": keystore, "password": password, "keypassword": password, "type": "pkcs12"}
        properties = {f"ssl.server.keystore.{name}": value for name, value in server.items()}
        write_site_file(self.folder / "ssl-server.xml", properties)

    def _run(self, *command: str | Path) -> None:
        """Run a Kerberos or Java tool in the private folder, and raise FadecastError if it fails."""
        environment = os.environ | self.environment
        completed = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if completed.returncode:
            raise FadecastError(f"{command[0]} failed: {(completed.stderr or completed.stdout).strip()}")


def kerberos_program(name: str) -> str:
    """Return the path of one of MIT Kerberos's programs, or raise FadecastError with how to install it."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if found is None:
        raise FadecastError(
            f"`--secure` needs MIT Kerberos's `{name}`. Install it with "
            "`apt install krb5-kdc krb5-admin-server krb5-user` or `dnf install krb5-server krb5-workstation`."
        )
    return found
