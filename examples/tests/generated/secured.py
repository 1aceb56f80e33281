"""A broker that wants TLS and a password, and a registry that wants a password, for the length of one test."""

import base64
import os
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from confluent_kafka.admin import AdminClient

from sandbox import PATIENCE_SECONDS, REGISTRY, ROOT

USERNAME = "reader"
PASSWORD = "never-in-a-file"
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def start_services(test):
    """Gives the lines for viewtide's config, and the value of each placeholder."""
    ca_file = test.folder / "ca.pem"
    brokers = start_broker(test, ca_file)
    registry = start_registry(test)
    config = f"""
        kafka.brokers = "SASL_SSL://{brokers}"
        kafka.properties."sasl.mechanism" = "PLAIN"
        kafka.properties."sasl.username" = "{USERNAME}"
        kafka.properties."sasl.password" = "{PASSWORD}"
        kafka.properties."ssl.ca.location" = "{ca_file}"
        registry.url = "http://{USERNAME}:{PASSWORD}@{registry}"
    """
    placeholders = {"KAFKA_CA_FILE": str(ca_file)}
    for service in ("KAFKA", "REGISTRY"):
        placeholders |= {f"{service}_USERNAME": USERNAME, f"{service}_PASSWORD": PASSWORD}
    return config, placeholders


def start_broker(test, ca_file):
    secure, inner, controller = (f"127.0.0.1:{port}" for port in free_ports(3))
    keystore = ["-keystore", test.folder / "broker.p12", "-storepass", PASSWORD, "-alias", "broker"]
    subject = ["-keyalg", "EC", "-dname", "CN=127.0.0.1", "-ext", "SAN=ip:127.0.0.1"]
    subprocess.run(["keytool", "-genkeypair", *keystore, *subject], check=True, capture_output=True)
    subprocess.run(["keytool", "-exportcert", *keystore, "-rfc", "-file", ca_file], check=True, capture_output=True)
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    config = test.folder / "kafka.properties"
    config.write_text(f"""{(ROOT / "scripts/services/kafka.properties").read_text()}
        log.dirs={test.folder / "kafka"}
        listeners=SECURE://{secure},INNER://{inner},CONTROLLER://{controller}
        listener.security.protocol.map=SECURE:SASL_SSL,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT
        inter.broker.listener.name=INNER
        controller.quorum.voters=1@{controller}
        sasl.enabled.mechanisms=PLAIN
        listener.name.secure.plain.sasl.jaas.config={module} required user_{USERNAME}="{PASSWORD}";
        ssl.keystore.location={test.folder / "broker.p12"}
        ssl.keystore.password={PASSWORD}""")
    java = [*JAVA, "-Xmx512m", "-cp", f"{os.environ['VIEWTIDE_CACHE']}/kafka/*"]
    storage = ["kafka.tools.StorageTool", "format", "--config", config, "--cluster-id", "c2VjdXJlZC1leGFtcGxlcw"]
    subprocess.run([*java, *storage], check=True, stdout=subprocess.DEVNULL)
    test.start(*java, "kafka.Kafka", config)
    AdminClient({"bootstrap.servers": inner, "log_level": 0}).list_topics(timeout=PATIENCE_SECONDS)
    return secure


def start_registry(test):
    server = ThreadingHTTPServer(("127.0.0.1", 0), RegistryWithPassword)
    threading.Thread(target=server.serve_forever).start()
    test.addCleanup(server.server_close)
    test.addCleanup(server.shutdown)
    return f"127.0.0.1:{server.server_port}{urlsplit(REGISTRY).path}"


class RegistryWithPassword(BaseHTTPRequestHandler):
    """Passes a request on to the stack's registry if it has the password."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        if self.headers.get("Authorization") != "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode():
            self.send_error(401)
            return
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        url = f"http://{urlsplit(REGISTRY).netloc}{self.path}"
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = without_proxy.open(urllib.request.Request(url, body, headers, method=self.command))
        except urllib.error.HTTPError as error:
            response = error
        with response:
            answer = response.read()
        self.send_response(response.status)
        self.send_header("Content-Type", response.headers.get("Content-Type", "application/json"))
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *_):
        pass
