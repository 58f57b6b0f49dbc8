// What both TypeScript clients do: a correction, a conflict, and the recovery from it.
// Each script takes URL TOKEN PATH, for a gateway in front of a filesystem store, and prints the
// outcome of each of the five calls as one JSON list.

const REPORT = "coherence-gateway/report";

export async function tell(Client, Transport, [url, token, path]) {
  const client = new Client({ name: "story", version: "1.0.0" });
  const headers = { Authorization: `Bearer ${token}` };
  const outcomes = [];

  async function call(name, args = {}) {
    const result = await client.callTool({ name, arguments: { path, ...args } });
    const report = result._meta[REPORT];
    outcomes.push(report.outcome);
    return report;
  }

  const read = async () => (await call("read_text_file")).items[0].revision;

  await client.connect(new Transport(new URL(url), { requestInit: { headers } }));
  try {
    // A client checks results against outputSchema only for tools that it has listed.
    await client.listTools();
    const revision = await read();
    await call("write_file", { content: "first", if_match: revision });
    await call("write_file", { content: "second", if_match: revision });
    await call("write_file", { content: "third", if_match: await read() });
  } finally {
    await client.close();
  }
  console.log(JSON.stringify(outcomes));
}
