// Plays the Plan in its argument through an official TypeScript client, and
// prints a Report of what that client saw. The Go tests judge the report.

import * as v2 from "@modelcontextprotocol/client";
import * as v2stdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

type Server = { command: string; args?: string[] } | { url: string; token?: string };

interface Call {
  name: string;
  arguments: Record<string, unknown>;
  approve?: boolean; // the answer, should the server ask
}

interface Plan {
  client: "sdk" | "client-legacy" | "client-auto";
  server: Server;
  calls: Call[];
}

interface Outcome {
  questions: string[];
  result?: object;
  error?: string;
}

interface Report {
  protocol?: string;
  tools: string[];
  outcomes: Outcome[];
}

interface Question {
  message: string;
  requestedSchema?: { properties: Record<string, { type?: string }> };
}

type Answer = { action: "accept"; content: Record<string, boolean> } | { action: "decline" };

// What the two packages' clients have in common.
interface Connection {
  protocol?: string;
  client: {
    listTools(): Promise<{ tools: { name: string }[] }>;
    callTool(params: Omit<Call, "approve">): Promise<object>;
    close(): Promise<void>;
  };
}

const info = { name: "interop", version: "1.0.0" };
const capabilities = { elicitation: { form: {} } };

function httpOptions(token?: string): { requestInit: RequestInit } {
  return { requestInit: { headers: token ? { Authorization: `Bearer ${token}` } : {} } };
}

async function connectSDK(server: Server, ask: (q: Question) => Answer): Promise<Connection> {
  const client = new Client(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, (request) => ask(request.params));
  const transport: Transport =
    "url" in server
      ? new StreamableHTTPClientTransport(new URL(server.url), httpOptions(server.token))
      : new StdioClientTransport(server);

  // This client tells only its transport which version it agreed on.
  const connection: Connection = { client };
  const setVersion = transport.setProtocolVersion?.bind(transport);
  transport.setProtocolVersion = (version: string): void => {
    connection.protocol = version;
    setVersion?.(version);
  };
  await client.connect(transport);
  return connection;
}

async function connectClient(server: Server, ask: (q: Question) => Answer, mode: "legacy" | "auto"): Promise<Connection> {
  const client = new v2.Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", (request) => ask(request.params));
  await client.connect(
    "url" in server
      ? new v2.StreamableHTTPClientTransport(new URL(server.url), httpOptions(server.token))
      : new v2stdio.StdioClientTransport(server),
  );
  return { client, protocol: client.getNegotiatedProtocolVersion() };
}

// answer declines, or ticks every box of the form and accepts.
function answer(question: Question, approve: boolean): Answer {
  if (!approve) return { action: "decline" };
  const boxes = Object.entries(question.requestedSchema?.properties ?? {}).filter(([, field]) => field.type === "boolean");
  return { action: "accept", content: Object.fromEntries(boxes.map(([name]) => [name, true])) };
}

async function play(plan: Plan): Promise<Report> {
  let approve = false;
  let questions: string[] = [];
  const ask = (question: Question): Answer => {
    questions.push(question.message);
    return answer(question, approve);
  };
  const { client, protocol } = await (plan.client === "sdk"
    ? connectSDK(plan.server, ask)
    : connectClient(plan.server, ask, plan.client === "client-auto" ? "auto" : "legacy"));

  // Listing also gives the client the output schemas that it checks results against.
  const { tools } = await client.listTools();
  const report: Report = { protocol, tools: tools.map((tool) => tool.name), outcomes: [] };
  for (const call of plan.calls) {
    approve = call.approve ?? false;
    questions = [];
    try {
      report.outcomes.push({ questions, result: await client.callTool({ name: call.name, arguments: call.arguments }) });
    } catch (error: unknown) {
      report.outcomes.push({ questions, error: String(error) });
    }
  }
  await client.close();
  return report;
}

console.log(JSON.stringify(await play(JSON.parse(process.argv[2]) as Plan)));
