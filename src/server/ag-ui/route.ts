// AG-UI's one route. Of a run's input, only the last user message and the answers to interrupts are read.
import type { Context } from 'hono';
import { z } from 'zod';
import { describeError } from '../../core/errors.js';
import type { Wait } from '../../core/waits.js';
import type { Env } from '../access.js';
import { jsonOf, parse, promptOf } from '../body.js';
import type { Site } from '../site.js';
import { streamReply } from '../stream.js';
import { type Answer, Visit } from '../visit.js';
import { Decision } from '../waits.js';
import { AgUiStream } from './events.js';

const Resume = z.object({
  interruptId: z.string(),
  status: z.enum(['resolved', 'cancelled']),
  payload: z.unknown().optional(),
});

const RunInput = z.object({
  threadId: z.string(),
  runId: z.string(),
  messages: z.array(z.unknown()),
  resume: z.array(Resume).default([]),
});

const ContentPart = z.object({
  type: z.string(),
  text: z.string().optional(),
  source: z.object({ type: z.string(), value: z.string(), mimeType: z.string().optional() }).optional(),
});

const UserMessage = z.object({ id: z.string(), content: z.union([z.string(), z.array(ContentPart)]) });

function promptIn(content: z.infer<typeof UserMessage>['content']) {
  if (typeof content === 'string') return promptOf([content], []);
  const files = content.filter(({ type }) => type !== 'text').map(({ source }) => source);
  return promptOf(
    content.flatMap(({ type, text }) => (type === 'text' ? (text ?? '') : [])),
    files.map((source) => ({
      url: source?.type === 'data' ? `data:${source.mimeType};base64,${source.value}` : (source?.value ?? ''),
    })),
  );
}

function answerIn(resume: z.infer<typeof Resume>[], wait: Wait): Answer | undefined {
  const entry = resume.find(({ interruptId }) => interruptId === wait.id);
  if (!entry) return undefined;
  if (entry.status === 'cancelled') return { approved: false };
  return wait.kind === 'approval' ? parse(Decision, entry.payload, 'payload') : { value: entry.payload };
}

export async function runAgUi(site: Site, c: Context<Env>): Promise<Response> {
  const { threadId, runId, messages, resume } = parse(RunInput, await jsonOf(c, site), 'body');
  const visit = new Visit(site, c.var.caller, c.req.param('agent') as string, threadId);
  const index = messages.findLastIndex((message) => Object(message).role === 'user');
  const { id: taskId, content } = parse(UserMessage, messages[index], 'the last user message');
  const prompt = await promptIn(content);

  return streamReply(visit, c.req.raw, async () => {
    const isResumed = resume.length > 0 && (await visit.find(taskId)) !== undefined;
    if (isResumed) await visit.answerOpen((wait) => answerIn(resume, wait));
    else
      await visit.post(taskId, prompt).catch((error) => {
        if (describeError(error).code !== 'task_changed') throw error;
        return visit.replace(taskId, taskId, prompt);
      });
    const earlier = messages.slice(0, index + 1);
    const resumed = isResumed ? resume.map(({ interruptId }) => interruptId) : [];
    const translation = new AgUiStream({
      threadId,
      runId,
      taskId,
      earlier,
      hasSome: earlier.length < messages.length,
      resumed,
    });
    return { taskId, translation };
  });
}
