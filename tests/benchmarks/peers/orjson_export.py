"""The baseline for the jsonl export: an sqlite3 and orjson script that reads a table of raw deliveries.

It writes the first 12 of crawlmon's 17 columns. Usage: orjson_export.py DATABASE JOB_ID OUTPUT
"""

import hashlib
import sqlite3
import sys
import time
import uuid

import orjson

database, job_id, output = sys.argv[1:]
query = "SELECT body, received_at FROM deliveries WHERE job_id = ? ORDER BY id"
with open(output, "wb", buffering=1 << 20) as file:  # noqa: PTH123
    for body, received_at in sqlite3.connect(database).execute(query, (job_id,)):
        for document in orjson.loads(body)["data"]:
            markdown, metadata = document.get("markdown", ""), document["metadata"]
            row = {
                "id": str(uuid.uuid5(uuid.NAMESPACE_URL, metadata["sourceURL"])),
                "url": metadata["sourceURL"],
                "final_url": metadata.get("url", ""),
                "title": metadata.get("title", ""),
                "description": metadata.get("description", ""),
                "language": metadata.get("language", ""),
                "status_code": metadata.get("statusCode", 0),
                "change": "",
                "job_id": job_id,
                "received_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(received_at)),
                "content_hash": hashlib.sha256(markdown.encode()).hexdigest(),
                "markdown": markdown,
            }
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
