// Each agent as an MCP tool. A call is one post, and keeps no session, so any process can take the next.
import { createRequire } from 'node:module';
import {
  type CallToolResult,
  CLIENT_CAPABILITIES_META_KEY,
  createMcpHandler,
  type InputRequiredResult,
  inputRequired,
  McpServer,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';
import { randomId } from '../../core/ids.js';
import { promptOf } from '../body.js';
import type { Caller } from '../options.js';
import { problemOf, problemOfEnding } from '../problems.js';
import type { End, Part } from '../reply.js';
import type { Site } from '../site.js';
import { Visit } from '../visit.js';
import { answerIn, formFor, questionOf } from './elicitation.js';

const { version } = createRequire(import.meta.url)('../package.json');

const Input = z.object({
  prompt: z.string().describe('The message to the agent.'),
  conversationId: z.string().optional().describe('From an earlier result, to go on with that conversation.'),
});

const Output = z.object({
  conversationId: z.string(),
  status: z.enum(['completed', 'waiting']),
  text: z.string(),
  output: z.unknown().optional(),
  waits: z.array(z.object({ id: z.string(), kind: z.string(), name: z.string() })).optional(),
});

interface ToolCall {
  site: Site;
  caller: Caller;
  agent: string;
  context: ServerContext;
  canElicit: boolean;
  /** Over HTTP, a client that has cancelled cannot be told from one whose connection has dropped. */
  cancelsOnAbort: boolean;
}

const failure = (text: string): CallToolResult => ({ isError: true, content: [{ type: 'text', text }] });

function progressOf(part: Part): string | undefined {
  if (part.type === 'step') return 'Thinking';
  if (part.type === 'agent') return `${part.agent.name}: ${part.agent.status}`;
  return part.type === 'call' ? `Calling ${part.call.name}` : undefined;
}

/** Progress also goes out while nothing happens, since it is what keeps a client from timing out. */
async function followToEnd(
  reply: AsyncGenerator<Part[]>,
  { site, context: { mcpReq } }: ToolCall,
): Promise<End | undefined> {
  const progressToken = mcpReq._meta?.progressToken;
  let progress = 0;
  async function tell(message: string | undefined): Promise<void> {
    if (progressToken === undefined || message === undefined) return;
    await mcpReq
      .notify({ method: 'notifications/progress', params: { progressToken, progress: ++progress, message } })
      .catch(() => {});
  }
  const timer = setInterval(() => tell('Working'), site.keepAliveMs);
  try {
    for await (const parts of reply)
      for (const part of parts) {
        if (part.type === 'end') return part;
        await tell(progressOf(part));
      }
    return undefined;
  } finally {
    clearInterval(timer);
  }
}

function resultOf(end: End | undefined, conversationId: string): CallToolResult {
  const said = (result: z.infer<typeof Output>): CallToolResult => ({
    content: [result.text, `conversationId: ${conversationId}`].map((text) => ({ type: 'text', text })),
    structuredContent: result,
  });
  if (end?.status === 'completed')
    return said({ conversationId, status: end.status, text: end.text, output: end.output });
  if (end?.status === 'waiting') {
    const waits = end.asks.map(({ wait }) => wait);
    const text = [
      'The agent is waiting for a person. A new prompt in this conversation cancels that.',
      ...waits.map(questionOf),
    ].join('\n');
    return said({
      conversationId,
      status: end.status,
      text,
      waits: waits.map(({ id, kind, name }) => ({ id, kind, name })),
    });
  }
  const { message } = end?.status === 'failed' ? end.problem : problemOfEnding({ status: 'cancelled' });
  return failure(`${message}\nconversationId: ${conversationId}`);
}

async function callAgent(call: ToolCall, input: z.infer<typeof Input>): Promise<CallToolResult | InputRequiredResult> {
  const { site, caller, agent, context } = call;
  const { requestState, inputResponses, signal } = context.mcpReq;
  // The client could change this, and would reach only its owner's conversations by it.
  const resumed = requestState<string>()?.split('/');
  const [conversationId = input.conversationId ?? randomId('mcp'), taskId = randomId('task')] = resumed ?? [];
  const visit = new Visit(site, caller, agent, conversationId);
  const giveBack = site.takeStream(caller.owner);
  try {
    if (resumed) await visit.answerOpen((wait) => answerIn(inputResponses, wait));
    else await visit.post(taskId, await promptOf([input.prompt], []));
    const end = await followToEnd(await visit.reply(taskId, signal), call);
    if (!end && call.cancelsOnAbort && !site.office.services.closing) await visit.cancel(taskId);
    if (end?.status !== 'waiting' || !call.canElicit) return resultOf(end, conversationId);
    const inputRequests = Object.fromEntries(end.asks.map(({ wait }) => [wait.id, formFor(wait)]));
    return inputRequired({ inputRequests, requestState: `${conversationId}/${taskId}` });
  } finally {
    giveBack();
  }
}

function serverFor(site: Site, caller: Caller, cancelsOnAbort: boolean): McpServer {
  const server = new McpServer({ name: 'rookery', version }, { capabilities: { tools: { listChanged: false } } });
  for (const agent of site.agents) {
    const description = site.office.agents.get(agent) ?? `Send a message to the ${agent} agent, and get its reply.`;
    server.registerTool(agent, { description, inputSchema: Input, outputSchema: Output }, (input, context) => {
      const capabilities =
        Object(context.mcpReq.envelope)[CLIENT_CAPABILITIES_META_KEY] ?? server.server.getClientCapabilities();
      const canElicit = Boolean(capabilities?.elicitation);
      return callAgent({ site, caller, agent, context, canElicit, cancelsOnAbort }, input).catch((error) =>
        failure(problemOf(error, site.logger).message),
      );
    });
  }
  return server;
}

function reporting({ logger }: Site) {
  return { onerror: (err: Error) => logger.debug({ err }, 'An MCP request was refused') };
}

export function mcpOverHttp(site: Site): (request: Request, caller: Caller, body: unknown) => Promise<Response> {
  const { fetch } = createMcpHandler(({ authInfo }) => serverFor(site, authInfo?.extra?.caller as Caller, false), {
    ...reporting(site),
    keepAliveMs: site.keepAliveMs,
    // The list of tools never changes, and such a stream would count against no owner.
    maxSubscriptions: 0,
  });
  return (request, caller, parsedBody) =>
    fetch(request, { parsedBody, authInfo: { token: '', clientId: caller.owner, scopes: [], extra: { caller } } });
}

export function mcpOverStdio(site: Site, caller: Caller): { close(): Promise<void> } {
  return serveStdio(() => serverFor(site, caller, true), reporting(site));
}
