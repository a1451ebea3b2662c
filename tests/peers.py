"""The other ends of hamguard's protocols, for tests and benchmarks. They share no code with the product.

An address is `(host, port)` or the path of a Unix socket. Everything here blocks.
"""

import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

PATIENCE = 60
STALL, DROP = "stall", "drop"


def wait_until(condition, seconds=PATIENCE):
    """Poll until `condition()` is true, and return its value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "the condition never came true"
        # Less often as time passes, since asking takes CPU from whatever is waited for.
        time.sleep(min(max(waited / 50, 0.005), 0.1))
    return value


def as_sent(message):
    """A message from a file as a mail server would send it: CRLF line ends, and no mbox `From ` line."""
    if message.startswith(b"From "):
        message = message.partition(b"\n")[2]
    message = message.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    return message if message.endswith(b"\r\n") else message + b"\r\n"


def _encode(text):
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


class Connection:
    def __init__(self, address):
        if isinstance(address, tuple):
            self.socket = socket.create_connection(address[:2], PATIENCE)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(PATIENCE)
            self.socket.connect(str(address))
        self.file = self.socket.makefile("rb")

    def write(self, data):
        self.socket.sendall(data)

    def rest(self):
        """All that arrives until the server closes the connection."""
        received = b""
        with suppress(ConnectionResetError):
            while chunk := self.file.read1():
                received += chunk
        return received

    def close(self):
        self.file.close()
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class SmtpReply(NamedTuple):
    code: int
    text: str


class SmtpClient(Connection):
    """Says EHLO on connecting, unless `hello` is None. A closed connection raises ConnectionError."""

    def __init__(self, address, hello="client.example"):
        super().__init__(address)
        self.greeting = self.reply()
        if hello and self.greeting.code == 220:
            self.offers = self.command(f"EHLO {hello}").text.split("\n")[1:]

    def reply(self):
        lines = [self.file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.file.readline())
        if not lines[-1]:
            raise ConnectionError("the server closed the connection")
        return SmtpReply(int(lines[-1][:3]), "\n".join(line[4:].decode().rstrip("\r\n") for line in lines))

    def command(self, line):
        self.write(_encode(line) + b"\r\n")
        return self.reply()

    def begin(self, sender="alice@example.org", recipients=("bob@example.com",)):
        """MAIL, RCPT and DATA: the 354, or else the first refusal."""
        for line in (f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{each}>" for each in recipients)):
            if (reply := self.command(line)).code != 250:
                return reply
        return self.command("DATA")

    def content(self, message):
        """Send a message that ends in CRLF, with its dots stuffed and nothing else changed."""
        self.write((b"\r\n" + message).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n")
        return self.reply()

    def send(self, message, sender="alice@example.org", recipients=("bob@example.com",)):
        reply = self.begin(sender, recipients)
        return self.content(message) if reply.code == 354 else reply

    def encrypt(self, context):
        """The handshake, after STARTTLS was answered."""
        self.file.close()
        self.socket = context.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.file = self.socket.makefile("rb")


def smtp_send(address, message, sender="alice@example.org", recipients=("bob@example.com",)):
    """One message on a connection of its own."""
    with SmtpClient(address) as client:
        if client.greeting.code != 220:
            return client.greeting
        reply = client.send(message, sender, recipients)
        with suppress(ConnectionError):
            client.command("QUIT")
        return reply


@dataclass
class MilterResult:
    outcome: str
    """`accept`, `tempfail`, or the SMTP reply of a refusal."""
    message: bytes
    """With the milter's edits made."""
    recipients: list[str]


class MilterClient(Connection):
    """A mail server's side of the milter protocol. By default it offers every option of version 6."""

    UNANSWERED = MappingProxyType(
        dict(zip(b"LCHMRTUNB", [0x80, *(0x1000 << n for n in range(8))], strict=True))
    )
    LEADING_SPACE = 0x100000

    def __init__(self, address, steps=0x1FFFFF, edits=0x1FF, version=6):
        super().__init__(address)
        self.packet(b"O", struct.pack("!III", version, edits, steps))
        self.version, self.edits, self.steps = struct.unpack("!III", self.response()[1][:12])

    def packet(self, command, payload=b""):
        self.write(struct.pack("!I", len(payload) + 1) + command + payload)

    def response(self):
        length = self.file.read(4)
        if len(length) < 4:
            raise ConnectionError("the milter closed the connection")
        packet = self.file.read(int.from_bytes(length))
        return packet[:1], packet[1:]

    def step(self, command, payload=b""):
        self.packet(command, payload)
        if not self.steps & self.UNANSWERED[command[0]]:
            letter, reply = self.response()
            assert letter in b"cs" or (letter == b"y" and command in b"MR")
            return reply[:-1].decode()
        return ""

    def macros(self, command, values):
        self.packet(b"D", command + _strings(*(word for pair in values.items() for word in pair)))

    def introduce(self, client_address="192.0.2.1", helo="client.example"):
        family = b"6" if ":" in client_address else b"4"
        self.step(b"C", b"client.example\0" + family + b"\x30\x39" + _strings(client_address))
        self.step(b"H", _strings(helo))

    def begin(self, sender="alice@example.org", recipients=("bob@example.com",), macros=None):
        self.macros(b"M", macros or {})
        refusal = self.step(b"M", _strings(f"<{sender}>"))
        refusals = {each: refusal or self.step(b"R", _strings(f"<{each}>")) for each in recipients}
        self._recipients = [each for each in recipients if not refusals[each]]
        if recipients and not self._recipients:
            self.packet(b"A")
            return refusals[recipients[0]]
        return self.step(b"T")

    def content(self, message):
        """Send a message with CRLF line ends, and apply the answer."""
        header, _, body = (b"\r\n" + message).partition(b"\r\n\r\n")
        fields = [each.partition(b":")[::2] for each in re.split(rb"\r\n(?![ \t])", header) if each]
        for name, value in fields:
            value = value if self.steps & self.LEADING_SPACE else value.removeprefix(b" ")
            self.step(b"L", _strings(name, value.replace(b"\r\n", b"\n")))
        self.step(b"N")
        for start in range(0, len(body), 65535):
            self.step(b"B", body[start : start + 65535])
        self.packet(b"E")
        outcome = self._apply_edits(fields)
        return MilterResult(
            outcome, b"".join(b"%b:%b\r\n" % each for each in fields) + b"\r\n" + body, self._recipients
        )

    def send(self, message, sender="alice@example.org", recipients=("bob@example.com",), macros=None):
        refusal = self.begin(sender, recipients, macros)
        return MilterResult(refusal, b"", []) if refusal else self.content(message)

    def _apply_edits(self, fields):
        while (response := self.response())[0] in b"im+-":
            letter, payload = response
            if letter in b"+-":
                edit = self._recipients.append if letter == b"+" else self._recipients.remove
                edit(payload[1:-2].decode())
                continue
            index, (name, value, _) = int.from_bytes(payload[:4]), payload[4:].split(b"\0")
            if letter == b"i":
                value = value.replace(b"\n", b"\r\n")
                fields.insert(index, (name, value if self.steps & self.LEADING_SPACE else b" " + value))
            else:
                assert not value
                del fields[
                    [n for n, each in enumerate(fields) if each[0].rstrip().lower() == name.lower()][
                        index - 1
                    ]
                ]
        return {b"c": "accept", b"a": "accept", b"t": "tempfail", b"d": "discard"}.get(
            response[0]
        ) or response[1][:-1].decode()


def _strings(*words):
    return b"".join(_encode(word) + b"\0" for word in words)


def milter_send(address, message, sender="alice@example.org", recipients=("bob@example.com",), macros=None):
    """One message on a connection of its own."""
    with MilterClient(address) as client:
        client.introduce()
        result = client.send(message, sender, recipients, macros)
        client.packet(b"Q")
        return result


class SpamdResponse(NamedTuple):
    code: int
    fields: dict[str, str]
    body: bytes

    @classmethod
    def parse(cls, response):
        if not response:
            raise ConnectionError("the server closed the connection")
        head, _, body = response.partition(b"\r\n\r\n")
        status, *lines = head.decode().splitlines()
        return cls(int(status.split()[1]), dict(line.split(": ", 1) for line in lines), body)


def spamd_request(verb, message=b"", fields=None, version="1.5"):
    lines = [
        f"{name}: {value}\r\n" for name, value in {"Content-length": len(message), **(fields or {})}.items()
    ]
    return f"{verb} SPAMC/{version}\r\n{''.join(lines)}\r\n".encode() + message


def spamd_send(address, verb, message=b"", fields=None, version="1.5"):
    with Connection(address) as connection:
        connection.write(spamd_request(verb, message, fields, version))
        return SpamdResponse.parse(connection.rest())


@dataclass
class Received:
    mail: str
    """The MAIL command as it came; likewise `rcpts` and `xforward`."""
    xforward: list[str]
    encrypted: bool
    rcpts: list[str] = field(default_factory=list)
    recipients: list[str] = field(default_factory=list)
    """Those who got the message."""
    message: bytes = b""


class NextHop:
    """An SMTP or LMTP server on loopback (or at `path`) that keeps what it accepts in `received`.

    `script` overrides replies, and may be changed while it runs. A key is `CONNECT`, a verb, `.` for the end
    of the data, or `RCPT address` or (LMTP) `. address`. A value is a reply line, STALL (until `release` is
    set, then as usual), or DROP. With `lenient`, a dot between bare line ends finishes DATA too.
    """

    EXTENSIONS = (
        "PIPELINING",
        "SIZE",
        "8BITMIME",
        "SMTPUTF8",
        "DSN",
        "XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE",
    )

    def __init__(
        self, lmtp=False, script=None, extensions=EXTENSIONS, tls=None, path=None, port=0, lenient=False
    ):
        self.lmtp, self.script, self.extensions, self.tls = lmtp, script or {}, extensions, tls
        self.lenient = lenient
        self.received, self.commands, self.connections = [], [], set()
        self.stalled, self.release = threading.Event(), threading.Event()
        self._server = (
            _UnixServer(str(path), _Conversation) if path else _TcpServer(("127.0.0.1", port), _Conversation)
        )
        self._server.hop = self
        self.address = self._server.server_address
        scheme = "lmtp" if lmtp else "smtp"
        self.url = f"{scheme}:{path}" if path else f"{scheme}://127.0.0.1:{self.address[1]}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def hang_up(self):
        """Drop every open connection."""
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()
        self.release.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class _TcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024


class _UnixServer(_TcpServer):
    address_family = socket.AF_UNIX


class _Conversation(socketserver.BaseRequestHandler):
    def handle(self):
        self.hop, self.socket = self.server.hop, self.request
        self.buffer, self.mail, self.xforward = bytearray(), None, []
        if self.socket.family != socket.AF_UNIX:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.hop.connections.add(self.request)
        with suppress(OSError):
            self.answer("220 next.example ready", "CONNECT")
            while True:
                line = self.read_until(rb"\r\n")[:-2].decode(errors="surrogateescape")
                self.hop.commands.append(line)
                getattr(self, f"on_{line.partition(' ')[0].upper()}", self.unknown)(line)
        self.socket.close()
        self.hop.connections.discard(self.request)

    def read_until(self, pattern):
        searched = 0
        while not (end := re.compile(pattern).search(self.buffer, max(searched - 4, 0))):
            searched = len(self.buffer)
            if not (chunk := self.socket.recv(1 << 18)):
                raise ConnectionError
            self.buffer += chunk
        length = end.end()
        found = bytes(self.buffer[:length])
        del self.buffer[:length]
        return found

    def choose(self, usual, *keys):
        reply = next((self.hop.script[key] for key in keys if key in self.hop.script), usual)
        if reply == DROP:
            raise ConnectionError
        if reply == STALL:
            self.hop.stalled.set()
            self.hop.release.wait(PATIENCE * 5)
            return usual
        return reply

    def answer(self, usual, *keys):
        reply = self.choose(usual, *keys)
        self.socket.sendall(_encode(reply) + b"\r\n")
        return reply[0] in "23"

    def unknown(self, line):
        self.answer("500 5.5.2 Unknown command")

    def on_EHLO(self, line):
        if line.upper().startswith("LHLO") != self.hop.lmtp:
            return self.unknown(line)
        starttls = ["STARTTLS"] if self.hop.tls and self.socket is self.request else []
        *first, last = ["next.example", *self.hop.extensions, *starttls]
        return self.answer("".join(f"250-{each}\r\n" for each in first) + f"250 {last}", line[:4].upper())

    on_LHLO = on_EHLO

    def on_HELO(self, line):
        self.answer("250 next.example", "HELO")

    def on_STARTTLS(self, line):
        if self.answer("220 2.0.0 Go ahead", "STARTTLS"):
            self.socket = self.hop.tls.wrap_socket(self.socket, server_side=True)

    def on_XFORWARD(self, line):
        self.xforward.append(line)
        self.answer("250 2.0.0 Ok", "XFORWARD")

    def on_MAIL(self, line):
        if self.answer("503 5.5.1 Nested MAIL" if self.mail else "250 2.1.0 Ok", line, "MAIL"):
            self.mail = Received(line, self.xforward, encrypted=self.socket is not self.request)

    def on_RCPT(self, line):
        if self.answer(
            "250 2.1.5 Ok" if self.mail else "503 5.5.1 No MAIL", f"RCPT {_address(line)}", "RCPT"
        ):
            self.mail.rcpts.append(line)

    def on_DATA(self, line):
        if not self.answer("354 Go ahead" if self.mail and self.mail.rcpts else "503 5.5.1 No RCPT", "DATA"):
            return
        self.buffer[:0] = b"\r\n"
        data = self.read_until(rb"[\r\n]\.(?:\r\n|[\r\n])" if self.hop.lenient else rb"\r\n\.\r\n")
        mail, self.mail, self.xforward = self.mail, None, []
        mail.message = data[: data.rindex(b".")].replace(b"\r\n.", b"\r\n")[2:]
        recipients = [_address(each) for each in mail.rcpts]
        for group in [[each] for each in recipients] if self.hop.lmtp else [recipients]:
            reply = self.choose("250 2.0.0 Queued as 4711", f". {group[0]}", ".")
            if reply.startswith("2"):
                mail.recipients += group
                if mail.recipients == group:
                    self.hop.received.append(mail)
            self.answer(reply)

    def on_RSET(self, line):
        self.mail, self.xforward = None, []
        self.answer("250 2.0.0 Ok", "RSET")

    def on_NOOP(self, line):
        self.answer("250 2.0.0 Ok")

    def on_QUIT(self, line):
        self.answer("221 2.0.0 Bye", "QUIT")
        raise ConnectionError


def _address(line):
    return line[line.index("<") + 1 : line.rindex(">")]
