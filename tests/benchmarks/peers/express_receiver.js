// A Firecrawl receiver on Express and node:sqlite: verify, commit, respond. Arguments: STORE SECRET
import { createHmac, timingSafeEqual } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import express from "express";

const [path, secret] = process.argv.slice(2);
const db = new DatabaseSync(path);
db.exec(`PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
  CREATE TABLE deliveries (webhook_id TEXT UNIQUE, job_id TEXT, url TEXT, body BLOB)`);
const insert = db.prepare("INSERT OR IGNORE INTO deliveries VALUES (?, ?, ?, ?)");

const app = express().disable("x-powered-by").disable("etag");
app.post("/hooks/:name", express.raw({ type: "application/json", limit: "64mb" }), (request, response) => {
  const expected = Buffer.from(`sha256=${createHmac("sha256", secret).update(request.body).digest("hex")}`);
  const provided = Buffer.from(request.get("X-Firecrawl-Signature") ?? "");
  if (provided.length !== expected.length || !timingSafeEqual(provided, expected)) {
    return response.status(401).end();
  }
  const event = JSON.parse(request.body);
  insert.run(event.webhookId, event.id, event.data[0]?.metadata.sourceURL ?? null, request.body);
  response.end();
});
const server = app.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`));
