"""Real Kafka with TLS, mutual TLS, SASL and ACLs, under a throwaway certificate authority."""

import shlex
import subprocess
import uuid
from contextlib import closing

from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from tests.support.broker import HOST, Broker
from tests.support.prerequisites import program

PASSWORD = "correct-horse-s3cret"
KEY_PASSWORD = "battery-staple-s3cret"


class SecuredBroker(Broker):
    """The principals `login` (by SASL) and `CN=client` (by certificate) start with no rights.

    The PLAINTEXT and TLS listeners have no principal, and may do anything.
    """

    def __init__(self):
        super().__init__(
            listeners={"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"},
            scram_users={"login": PASSWORD},
        )
        self.authority, _ = self._certificate("authority")
        self.stranger = self._certificate("stranger")
        self.client = self._certificate("client", "authority", password=KEY_PASSWORD)
        certificate, key = self._certificate("broker", "authority")
        keystore = self.directory / "keystore.pem"
        keystore.write_text(key.read_text() + certificate.read_text())
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        self.properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.login.plain.sasl.jaas.config": (
                "org.apache.kafka.common.security.plain.PlainLoginModule required "
                f'user_login="{PASSWORD}";'
            ),
        }

    def options(self, way):
        """The `kafka` section for "TLS", "MUTUAL" or a SASL mechanism."""
        common = {"security_protocol": "SSL", "ssl_cafile": str(self.authority)}
        if way == "TLS":
            return {**common, "bootstrap_servers": self.address("TLS")}
        if way == "MUTUAL":
            return {
                **common,
                "bootstrap_servers": self.address("MUTUAL"),
                "ssl_certfile": str(self.client[0]),
                "ssl_keyfile": str(self.client[1]),
                "ssl_password": KEY_PASSWORD,
            }
        return {
            **common,
            "bootstrap_servers": self.address("LOGIN"),
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": way,
            "sasl_plain_username": "login",
            "sasl_plain_password": PASSWORD,
        }

    def allow(self, lines):
        """Give both principals the ACLs that lines of kafka-acls.sh arguments stand for."""
        acls = []
        for line in lines:
            kind, name, *rest = shlex.split(line)
            pairs = list(zip(rest[::2], rest[1::2], strict=True))
            resource = ResourcePattern(
                ResourceType[kind.removeprefix("--").replace("-", "_").upper()],
                name,
                ACLResourcePatternType[
                    dict(pairs).get("--resource-pattern-type", "literal").upper()
                ],
            )
            acls += [
                ACL(user, "*", ACLOperation[value.upper()], ACLPermissionType.ALLOW, resource)
                for flag, value in pairs
                if flag == "--operation"
                for user in ("User:login", "User:CN=client")
            ]
        with closing(KafkaAdminClient(bootstrap_servers=self.servers)) as admin:
            assert not admin.create_acls(acls)["failed"]
        # The broker applies the controller's log in order: once it has this topic, it has the ACLs.
        self.create_topic(f"after-acls-{uuid.uuid4().hex}")

    def _certificate(self, name, issuer=None, password=None):
        command = [program("openssl", "`apt-get install openssl`"), "req", "-x509", "-days", "2"]
        command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}"]
        command += ["-out", f"{name}.pem", "-keyout", f"{name}.key"]
        command += ["-passout", f"pass:{password}"] if password else ["-noenc"]
        if issuer:
            command += ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"]
            command += ["-addext", f"subjectAltName=IP:{HOST}"]
            command += ["-addext", "basicConstraints=CA:FALSE"]
        else:
            command += ["-addext", "keyUsage=digitalSignature,keyCertSign"]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)
        return self.directory / f"{name}.pem", self.directory / f"{name}.key"
