// The routes under /agents/:agent/chat, for the AI SDK's `useChat`.
import { type Context, Hono } from 'hono';
import { z } from 'zod';
import { headOf } from '../../core/text.js';
import type { Env } from '../access.js';
import { jsonOf, parse } from '../body.js';
import { notFound } from '../problems.js';
import type { Site } from '../site.js';
import { streamReply } from '../stream.js';
import { Visit } from '../visit.js';
import { UiStream } from './chunks.js';
import { messagesOf } from './messages.js';
import { ChatRequest, take } from './request.js';

const TITLE_LENGTH = 80;
const PRIVATE = { 'cache-control': 'no-store' };

const Page = z.object({
  limit: z.coerce.number().int().min(1).max(200).default(50),
  offset: z.coerce.number().int().min(0).default(0),
});

export function chatRoutes(site: Site): Hono<Env> {
  const agentOf = (c: Context<Env>) => c.req.param('agent') as string;
  const visitOf = (c: Context<Env>, id = c.req.param('id') as string) => new Visit(site, c.var.caller, agentOf(c), id);

  return new Hono<Env>()
    .post('/', async (c) => {
      const request = parse(ChatRequest, await jsonOf(c, site), 'body');
      const visit = visitOf(c, request.id);
      return streamReply(visit, c.req.raw, () => take(visit, request));
    })
    .get('/', async (c) => {
      const agent = agentOf(c);
      if (!site.agents.includes(agent)) throw notFound();
      const filter = { agent, owner: c.var.caller.owner, ...parse(Page, c.req.query(), 'query') };
      const listed = (await site.runtime.conversations(filter)).map(
        async ({ id: runId, status, createdAt, updatedAt }) => {
          const id = runId.slice(agent.length + 1);
          return { id, title: headOf(await visitOf(c, id).firstPrompt(), TITLE_LENGTH), status, createdAt, updatedAt };
        },
      );
      return c.json(await Promise.all(listed), 200, PRIVATE);
    })
    .get('/:id/stream', async (c) => {
      const visit = visitOf(c);
      const taskId = (await visit.find())?.taskId;
      if (taskId === undefined) return c.body(null, 204, PRIVATE);
      return streamReply(visit, c.req.raw, async () => ({ taskId, translation: new UiStream(taskId) }));
    })
    .get('/:id/messages', async (c) =>
      c.json(messagesOf(await visitOf(c).history(c.req.query('before'))), 200, PRIVATE),
    )
    .post('/:id/cancel', async (c) => {
      await visitOf(c).cancel();
      return c.body(null, 204);
    })
    .delete('/:id', async (c) => {
      const visit = visitOf(c);
      await visit.mustExist();
      await site.runtime.delete(visit.conversation.id);
      site.office.watch.ring(visit.conversation.id);
      return c.body(null, 204);
    });
}
