// Sends a reply as server-sent events. The client pulls, so a slow one holds up nothing, and nothing piles up for it.
import { onAbort, settlesWithin } from '../core/async.js';
import { problemOf } from './problems.js';
import type { Part } from './reply.js';
import type { Visit } from './visit.js';

/** Converts one reply to a protocol's events. */
export interface Translation {
  headers?: Record<string, string>;
  start(): object[];
  translate(part: Part): Iterable<object>;
  /** Sent as it is after the last event. */
  trailer?: string;
}

const HEADERS = {
  'content-type': 'text/event-stream',
  'cache-control': 'no-store, no-transform',
  'x-accel-buffering': 'no',
};

const framed = (events: object[]) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('');

/** `prepare` stores what the request brought, and is not called if the owner has too many streams. */
export async function streamReply(
  visit: Visit,
  request: Request,
  prepare: () => Promise<{ taskId: string; translation: Translation }>,
): Promise<Response> {
  const { site, caller } = visit;
  const giveBack = site.takeStream(caller.owner);
  const left = new AbortController();
  let reply: AsyncGenerator<Part[]> | undefined;
  function leave(): void {
    giveBack();
    left.abort();
    reply?.return(undefined).catch(() => {});
  }
  try {
    const { taskId, translation } = await prepare();
    reply = await visit.reply(taskId, left.signal);
    onAbort(request.signal, leave);
    const body = bodyOf(textsOf(visit, reply, translation), site.keepAliveMs, leave);
    return new Response(body, { headers: { ...HEADERS, ...translation.headers } });
  } catch (error) {
    leave();
    throw error;
  }
}

async function* textsOf(
  { site }: Visit,
  reply: AsyncGenerator<Part[]>,
  translation: Translation,
): AsyncGenerator<string> {
  const textOf = (parts: Part[]) => framed(parts.flatMap((part) => [...translation.translate(part)]));
  yield framed(translation.start());
  try {
    for await (const parts of reply) {
      const text = textOf(parts);
      if (text) yield text;
    }
  } catch (error) {
    const { status: _, ...problem } = problemOf(error, site.logger);
    yield textOf([{ type: 'end', status: 'failed', problem }]);
  }
  if (translation.trailer) yield translation.trailer;
}

function bodyOf(texts: AsyncGenerator<string>, keepAliveMs: number, leave: () => void): ReadableStream<Uint8Array> {
  let next: Promise<IteratorResult<string>> | undefined;
  let isCancelled = false;
  return new ReadableStream({
    async pull(controller) {
      next ??= texts.next();
      let text: string | undefined = ': keep-alive\n\n';
      if (await settlesWithin(next, keepAliveMs)) [text, next] = [(await next).value, undefined];
      if (isCancelled) return;
      if (text !== undefined) return controller.enqueue(Buffer.from(text));
      leave();
      controller.close();
    },
    cancel() {
      isCancelled = true;
      leave();
    },
  });
}
