"""A Firecrawl receiver on FastAPI and sqlite3: verify, commit, respond. Arguments: STORE SECRET"""

import hmac
import json
import socket
import sqlite3
import sys

import uvicorn
from fastapi import FastAPI, Request, Response

path, secret = sys.argv[1:]
db = sqlite3.connect(path, autocommit=True)
db.executescript(
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    "CREATE TABLE deliveries (webhook_id TEXT UNIQUE, job_id TEXT, url TEXT, body BLOB)"
)
app = FastAPI()


@app.post("/hooks/{name}")
async def receive_webhook(request: Request):
    body = await request.body()
    expected = "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
    if not hmac.compare_digest(request.headers.get("x-firecrawl-signature", ""), expected):
        return Response(status_code=401)
    event = json.loads(body)
    url = event["data"][0]["metadata"]["sourceURL"] if event["data"] else None
    db.execute(
        "INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?)", (event["webhookId"], event["id"], url, body)
    )
    return Response()


server_socket = socket.create_server(("127.0.0.1", 0), backlog=2048)
print(f"listening on http://127.0.0.1:{server_socket.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error")).run([server_socket])
