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
DAEMONS = f"hadoop/{HOST_NAME}@{REALM}"
WEB_SERVERS = f"HTTP/{HOST_NAME}@{REALM}"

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
    cluster_folder: Path

    @property
    def folder(self) -> Path:
        return self.cluster_folder / "security"

    @property
    def krb5_conf(self) -> Path:
        return self.cluster_folder / "conf" / "krb5.conf"

    @property
    def user_keytab(self) -> Path:
        return self.folder / "fadecast.keytab"

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def environment(self) -> dict[str, str]:
        """For the KDC and its tools."""
        return {"KRB5_CONFIG": str(self.krb5_conf), "KRB5_KDC_PROFILE": str(self.krb5_conf)}

    def create(self, kdc_port: int, java_home: Path) -> None:
        """Makes a new realm and certificate, in a folder that only this user can enter."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(mode=0o700)
        self.krb5_conf.write_text(KRB5_CONF.format(realm=REALM, port=kdc_port, folder=self.folder))
        self._run(kerberos_program("kdb5_util"), "create", "-s", "-P", secrets.token_hex())
        for principal in (USER_PRINCIPAL, DAEMONS, WEB_SERVERS):
            keytab = self.user_keytab.name if principal == USER_PRINCIPAL else "hadoop.keytab"
            self._run(kerberos_program("kadmin.local"), "addprinc", "-randkey", principal)
            self._run(kerberos_program("kadmin.local"), "ktadd", "-k", keytab, principal)
        self._create_certificate(java_home / "bin" / "keytool")

    def give_folder(self, hdfs: str, path: str) -> None:
        """Makes a folder on HDFS for the user, as an administrator would."""
        from hdfs_native import Client

        os.environ["KRB5_CONFIG"] = str(self.krb5_conf)
        login = {"kerberos_principal": DAEMONS, "kerberos_keytab": str(self.folder / "hadoop.keytab")}
        administrator = Client(hdfs, config_dir=str(self.krb5_conf.parent), **login)  # type: ignore[arg-type]
        administrator.mkdirs(path, create_parent=True)
        administrator.set_owner(path, USER_PRINCIPAL.partition("@")[0])

    def site_properties(self) -> dict[str, object]:
        keytab = self.folder / "hadoop.keytab"
        properties: dict[str, object] = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": WEB_SERVERS,
            "hadoop.http.authentication.kerberos.keytab": keytab,
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "authentication",
            "dfs.http.policy": "HTTPS_ONLY",
            "yarn.http.policy": "HTTPS_ONLY",
        }
        for daemon in ("dfs.namenode", "dfs.datanode"):
            properties |= {f"{daemon}.kerberos.principal": DAEMONS, f"{daemon}.keytab.file": keytab}
        for daemon in ("yarn.resourcemanager", "yarn.nodemanager"):
            properties |= {f"{daemon}.principal": DAEMONS, f"{daemon}.keytab": keytab}
        return properties

    def _create_certificate(self, keytool: Path) -> None:
        password, keystore = secrets.token_hex(), self.folder / "keystore.p12"
        store = ("-keystore", keystore, "-storepass", password, "-alias", HOST_NAME)
        subject = ("-dname", f"CN={HOST_NAME}", "-ext", f"SAN=dns:{HOST_NAME}", "-validity", "3650")
        self._run(keytool, "-genkeypair", "-keyalg", "EC", *subject, *store)
        self._run(keytool, "-exportcert", "-rfc", "-file", self.certificate, *store)
        server = {"location": keystore, "password": password, "keypassword": password, "type": "pkcs12"}
        write_site_file(self.folder / "ssl-server.xml", {f"ssl.server.keystore.{k}": v for k, v in server.items()})

    def _run(self, *command: str | Path) -> None:
        environment = os.environ | self.environment
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise FadecastError(f"{command[0]} failed: {(done.stderr or done.stdout).strip()}")


def kerberos_program(name: str) -> str:
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if found is None:
        raise FadecastError(
            f"`--secure` needs MIT Kerberos's `{name}`. Install it with "
            "`apt install krb5-kdc krb5-admin-server krb5-user` or `dnf install krb5-server krb5-workstation`."
        )
    return found
