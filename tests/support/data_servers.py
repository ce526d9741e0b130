"""Real PostgreSQL and Redis servers."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.processes import Process, eventually, free_port, is_listening, program


class Postgres:
    def __init__(self, *settings):
        initdb, server = program("initdb"), program("postgres")
        # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
        self.folder = Path(tempfile.mkdtemp(prefix="kubevitals-postgres-"))
        options = {"cwd": self.folder}
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
            options["user"] = "nobody"
        arguments = ["-D", "data", "-U", "kubevitals", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run([initdb, *arguments], check=True, capture_output=True, **options)
        self.port = free_port()
        flags = [f"--{setting}" for setting in ("listen_addresses=127.0.0.1", "unix_socket_directories=", *settings)]
        self.process = Process([server, "-D", "data", "-p", self.port, *flags], self.folder / "log", **options)
        eventually(self._answers, what="PostgreSQL")

    def url(self, database="postgres"):
        return f"postgres://kubevitals@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty one."""
        name = f"kubevitals_{secrets.token_hex(4)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def set_up_as_the_image_does(self, name, password):
        """A database whose user needs that password."""
        rules = self.folder / "data/pg_hba.conf"
        rules.write_text(f"host {name} all 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            connection.execute(f"ALTER ROLE kubevitals PASSWORD '{password}'")
            connection.execute("SELECT pg_reload_conf()")

    def shut_down(self):
        self.process.popen.send_signal(signal.SIGINT)
        self.process.popen.wait()

    def start_again(self):
        self.process.start()
        eventually(self._answers, what="PostgreSQL")

    def close(self):
        self.shut_down()
        shutil.rmtree(self.folder)

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    def __init__(self, folder, certificate=None):
        """With the file of a certificate and its key, it speaks only TLS."""
        self.port = free_port()
        self.url = f"{'rediss' if certificate else 'redis'}://127.0.0.1:{self.port}/0"
        argv = [program("redis-server"), "--bind", "127.0.0.1", "--port", 0 if certificate else self.port, "--save", ""]
        if certificate:
            argv += ["--tls-port", self.port, "--tls-cert-file", certificate, "--tls-key-file", certificate]
            argv += ["--tls-auth-clients", "no"]
        self.process = Process(argv, folder / "redis.log", cwd=folder)
        eventually(lambda: is_listening(self.port), what="Redis")
