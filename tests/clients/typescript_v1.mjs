// The story, told by the official TypeScript client 1.x. Usage: URL TOKEN PATH.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { tell } from "./story.mjs";

await tell(Client, StreamableHTTPClientTransport, process.argv.slice(2));
