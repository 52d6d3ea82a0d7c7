"""A fake ngrok service on loopback. The real SDK can authenticate, bind an endpoint and receive requests.

One TLS connection multiplexes the streams. A stream starts with its type. An RPC is one JSON request and one
JSON response.
"""

import asyncio
import itertools
import json
import ssl
import struct
import threading
from contextlib import suppress

import trustme

_FRAME_RESET, _FRAME_DATA = 0, 1
_FLAG_FIN, _FLAG_SYN = 1, 2
_STREAM_AUTH, _STREAM_BIND, _STREAM_PROXY, _STREAM_HEARTBEAT = 0, 1, 3, 0xFFFFFFFF


class FakeNgrokService:
    token = "2abcDEF_right"

    def __init__(self):
        certificate_authority = trustme.CA()
        ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate_authority.issue_cert("127.0.0.1").configure_cert(ssl_context)
        self.ca_certificate = certificate_authority.cert_pem.bytes().decode()
        self.domains = []  # The domain of each bind request.
        self.agent_connection = None  # The SDK's connection while it has a bound endpoint.
        self._client_writers = {}
        self._stream_ids = itertools.count(2, 2)
        self._thread = threading.Thread(target=asyncio.run, args=[self._run_servers(ssl_context)])
        self._ready_event = threading.Event()

    def __enter__(self):
        self._thread.start()
        self._ready_event.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop_event.set)
        self._thread.join()

    def abort_connection(self):
        self._loop.call_soon_threadsafe(self.agent_connection.transport.abort)

    async def _run_servers(self, ssl_context):
        self._loop = asyncio.get_running_loop()
        self._stop_event = asyncio.Event()
        agent_server = await asyncio.start_server(self._on_agent_connected, "127.0.0.1", 0, ssl=ssl_context)
        public_server = await asyncio.start_server(self._on_client_connected, "127.0.0.1", 0)
        self.server_address = f"127.0.0.1:{agent_server.sockets[0].getsockname()[1]}"
        self.public_url = f"http://127.0.0.1:{public_server.sockets[0].getsockname()[1]}"
        self._ready_event.set()
        await self._stop_event.wait()
        for server in (agent_server, public_server):
            server.close()
            server.abort_clients()

    async def _on_agent_connected(self, reader, agent_writer):
        stream_types = {}
        with suppress(EOFError, OSError):
            while True:
                header, stream_id = struct.unpack(">II", await reader.readexactly(8))
                frame_type = header >> 4 & 15
                flags = header & 15
                data = await reader.readexactly(header >> 8)
                if client_writer := self._client_writers.get(stream_id):
                    if frame_type == _FRAME_DATA:
                        client_writer.write(data)
                    if frame_type == _FRAME_RESET or flags & _FLAG_FIN:
                        client_writer.close()
                elif frame_type == _FRAME_DATA and data:
                    if flags & _FLAG_SYN or stream_id not in stream_types:
                        stream_types[stream_id] = int.from_bytes(data[:4])
                        data = data[4:]
                    if data and stream_types[stream_id] == _STREAM_HEARTBEAT:
                        _send_frame(agent_writer, stream_id, data)
                    elif data:
                        response = self._handle_request(
                            agent_writer, stream_types[stream_id], json.loads(data)
                        )
                        _send_frame(agent_writer, stream_id, json.dumps(response).encode())
                        _send_frame(agent_writer, stream_id, b"", _FLAG_FIN)
        if self.agent_connection is agent_writer:
            self.agent_connection = None
        agent_writer.close()

    def _handle_request(self, agent_writer, stream_type, request):
        if stream_type == _STREAM_AUTH:
            if (token := request["Extra"]["AuthToken"]) != self.token:
                return {
                    "Error": f"The authtoken is invalid.\nYour authtoken: {token}\r\n\r\nERR_NGROK_107\r\n"
                }
            return {"Version": "3", "ClientId": "agent"}
        assert stream_type == _STREAM_BIND
        self.agent_connection = agent_writer
        self.domains.append(request["Opts"].get("Domain") or request["Opts"]["Hostname"])
        return {
            "Id": "endpoint",
            "URL": self.public_url,
            "Proto": "https",
            "Opts": request["Opts"],
            "Extra": {"Token": ""},
        }

    async def _on_client_connected(self, reader, client_writer):
        if agent_writer := self.agent_connection:
            self._client_writers[stream_id := next(self._stream_ids)] = client_writer
            proxy_metadata = {
                "Id": "endpoint",
                "ClientAddr": "192.0.2.1:1",
                "Proto": "https",
                "EdgeType": "0",
            }
            header = json.dumps(proxy_metadata | {"PassthroughTLS": False}).encode()
            _send_frame(
                agent_writer,
                stream_id,
                _STREAM_PROXY.to_bytes(4) + struct.pack("<q", len(header)) + header,
                _FLAG_SYN,
            )
            with suppress(OSError):
                while data := await reader.read(1 << 14):
                    _send_frame(agent_writer, stream_id, data)
            _send_frame(agent_writer, stream_id, b"", _FLAG_FIN)
        client_writer.close()


def _send_frame(agent_writer, stream_id, data, flags=0):
    agent_writer.write(struct.pack(">II", len(data) << 8 | _FRAME_DATA << 4 | flags, stream_id) + data)
